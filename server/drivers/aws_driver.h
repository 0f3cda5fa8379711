#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "berth/config/v1/config.pb.h"
#include "server/drivers/group_driver.h"

namespace berth {

// An EC2 Auto Scaling group, and the endpoint that serves it.
struct AwsTarget {
  std::string group;
  std::string region;
  std::string endpoint;
};

// Checks a group's `aws` block, and fills in its defaults. `field` is the group's place in the
// config, and `region` is the server's.
absl::StatusOr<AwsTarget> AwsTargetOf(const std::string& field,
                                      const config::v1::InstanceGroup& group,
                                      const std::string& region);

// Each change is checked against a fresh description of the group, so a repeat does no harm, and
// no machine outside the group is touched.
std::unique_ptr<GroupDriver> NewAwsDriver(AwsTarget target);

}  // namespace berth
