#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "berth/config/v1/config.pb.h"
#include "model/instance_group.h"

namespace berth {

// Checks the config's instanceGroups and instanceTypes, and returns the groups in the order given.
// What only a driver reads, such as a command or an endpoint, is checked when the drivers start.
absl::StatusOr<std::vector<GroupSpec>> GroupsFromConfig(const config::v1::ServerConfig& config);

}  // namespace berth
