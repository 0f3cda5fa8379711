#pragma once

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "berth/v1/service.pb.h"

// The names of target groups and registries, which a request may give alone or in AWS's ARNs.
namespace berth::discovery {

// Returns NAME from "...:targetgroup/NAME/ID", or else `name_or_arn` itself.
absl::string_view TargetGroupName(absl::string_view name_or_arn);
absl::string_view TargetGroupName(const v1::LoadBalancer& balancer);

// Returns what follows the last "/" of the registry's ARN, or all of it if it has none.
absl::string_view RegistryName(const v1::ServiceRegistry& registry);

// Both kinds of name end up in host names and in proxies' rules, so each must be one DNS label.
absl::Status CheckTrafficName(absl::string_view field, absl::string_view name);

}  // namespace berth::discovery
