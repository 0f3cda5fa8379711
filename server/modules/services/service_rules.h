#pragma once

#include "absl/status/statusor.h"
#include "berth/v1/service.pb.h"
#include "server/rpc/call.h"

// The rules for a service as a whole, whether it is being created, updated or tagged.
namespace berth::services {

// SplitOffRevision moves the fields that tasks are made from into a document of their own, and
// FullServiceRequest merges them back.
v1::CreateServiceRequest SplitOffRevision(v1::CreateServiceRequest& service);
v1::CreateServiceRequest FullServiceRequest(const Service& service);

// Checks all fields but those that SplitOffRevision takes, and fills in ECS's defaults.
absl::Status NormalizeService(const Cluster& cluster, v1::CreateServiceRequest& service);

// Checks that the tags are valid, and that they leave the cluster's daemons in a possible order.
absl::Status CheckServiceTags(const Cluster& cluster, const v1::CreateServiceRequest& service,
                              const Tags& tags);

// Checks a revision, and makes the deployment that would roll it out.
absl::StatusOr<Deployment> MakeDeployment(const Call& call, const Cluster& cluster,
                                          const v1::CreateServiceRequest& service,
                                          v1::CreateServiceRequest revision);

}  // namespace berth::services
