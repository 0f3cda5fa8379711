#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "berth/config/v1/config.pb.h"
#include "server/drivers/group_driver.h"

namespace berth {

// Returns a driver that runs the group's command for each call, as docs/operations/drivers.md
// specifies. It fails if the program cannot be found. `field` is the group's path in the config.
absl::StatusOr<std::unique_ptr<GroupDriver>> NewExecDriver(const std::string& field,
                                                           const config::v1::InstanceGroup& group);

}  // namespace berth
