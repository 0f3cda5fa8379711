#pragma once

#include <span>
#include <string>

#include "berth/v1/cluster.pb.h"
#include "berth/v1/service.pb.h"
#include "cli/client/api_client.h"

// These functions look up resources by the names that users type.
namespace berth::cli {

inline constexpr char kResourceForms[] =
    "task/ID, service/NAME, instance/ID, definition/NAME, cluster/NAME, provider/NAME, "
    "job/ID, queue/NAME, environment/NAME, policy/NAME, job-definition/NAME or an ARN";

Parameter InstanceOperand();

// Returns the ARN of a resource that is written in one of kResourceForms.
absl::StatusOr<std::string> ResolveResource(ApiClient& client, const std::string& resource);

// Describes a cluster, with its tags. An empty name means the default cluster.
absl::StatusOr<v1::Cluster> DescribeCluster(ApiClient& client, const std::string& name);

// Describes any number of services, by name or ARN, with their tags.
absl::StatusOr<v1::DescribeServicesResponse> DescribeServices(ApiClient& client,
                                                              std::span<const std::string> names);

// Returns the service's ARN, or NOT_FOUND.
absl::StatusOr<std::string> ResolveService(ApiClient& client, const std::string& name);

}  // namespace berth::cli
