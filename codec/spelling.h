#pragma once

#include <span>

#include "absl/strings/string_view.h"

namespace berth {

struct NearestName {
  absl::string_view name;  // Empty if there were none to choose from.
  bool is_close = false;   // Whether it is likely to be what was meant.
};

// Returns the one of `names` that is the fewest edits away from `typed`, ignoring case.
NearestName FindNearestName(absl::string_view typed, std::span<const absl::string_view> names);

}  // namespace berth
