#pragma once

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "model/host_access.h"

namespace berth::definitions {

// Refuses a definition that asks for a named volume which `cluster` cannot have.
absl::Status CheckNamedVolumes(const HostAccess& access, const v1::TaskDefinition& definition,
                               absl::string_view cluster);

}  // namespace berth::definitions
