#pragma once

#include "absl/status/statusor.h"
#include "berth/config/v1/config.pb.h"
#include "model/host_access.h"

namespace berth {

// Checks the config's `volumes` and `logAddresses`. An error names the setting.
absl::StatusOr<HostAccess> HostAccessFromConfig(const config::v1::ServerConfig& config);

}  // namespace berth
