#pragma once

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace berth {
struct Call;
class Registry;
}  // namespace berth

// Task definitions.
namespace berth::definitions {

void Register(Registry& registry);

// Checks that the caller may change the revision that `reference` names, if it sees such a
// revision.
absl::Status CheckMayChangeRevision(const Call& call, absl::string_view reference);

}  // namespace berth::definitions
