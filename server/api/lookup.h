#pragma once

#include <algorithm>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "berth/v1/common.pb.h"
#include "server/api/call.h"

// From the names, ids and ARNs in requests to records. Find returns null for what is not there, and
// Require returns the error that ECS gives. A confined caller finds only its own clusters.
namespace berth {

inline constexpr absl::string_view kDefaultCluster = "default";

// The most names that one request may list, unless its field says otherwise.
inline constexpr int kMaxNamesPerCall = 1000;

// Active or not.
const Cluster* FindCluster(const Call& call, absl::string_view name_or_arn);
absl::StatusOr<const Cluster*> RequireCluster(const Call& call, absl::string_view name_or_arn);

// The cluster that `resource` names if it is an ARN with one, or else `name_or_arn`.
absl::StatusOr<const Cluster*> RequireClusterOf(const Call& call, absl::string_view resource,
                                                absl::string_view name_or_arn);

// A deleted revision is gone once it has no live task.
bool IsVisible(const Definition& definition);

enum class Revision { kRequired, kLatestByDefault };

absl::StatusOr<const Definition*> RequireDefinition(const Call& call, absl::string_view reference,
                                                    Revision revision);

// Registered instances only.
const Instance* FindInstance(const Call& call, const Cluster& cluster, absl::string_view id_or_arn);
absl::StatusOr<const Instance*> RequireInstance(const Call& call, const Cluster& cluster,
                                                absl::string_view field,
                                                absl::string_view id_or_arn);

// For one that FindInstance does not find: its last record, if it was deregistered.
absl::StatusOr<std::optional<Instance>> FindFormerInstance(const Call& call, const Cluster& cluster,
                                                           absl::string_view id_or_arn);

// A live task itself, or a copy of a stopped one from the archive. Only one that is still wanted()
// may be passed to the transaction.
using TaskPtr = std::shared_ptr<const Task>;

absl::StatusOr<TaskPtr> FindTask(const Call& call, TaskId id);
absl::StatusOr<TaskPtr> FindTask(const Call& call, const Cluster& cluster,
                                 absl::string_view id_or_arn);
absl::StatusOr<TaskPtr> RequireTask(const Call& call, const Cluster& cluster,
                                    absl::string_view field, absl::string_view id_or_arn);

// In any status. An ARN's own cluster takes precedence over `cluster`.
absl::StatusOr<const Service*> RequireService(const Call& call, absl::string_view cluster,
                                              absl::string_view field,
                                              absl::string_view name_or_arn);

// From the ARN of a service deployment or revision, or from "ecs-svc/ID" in `cluster`.
std::pair<const Service*, const Deployment*> FindDeployment(const Call& call,
                                                            absl::string_view cluster,
                                                            absl::string_view reference);

// An empty filter lets everything pass.
inline bool Passes(absl::string_view filter, absl::string_view value) {
  return filter.empty() || filter == value;
}

// Reports a task, a service or a container-instance that the cluster does not have.
void SetMissing(const Call& call, const Cluster& cluster, absl::string_view kind,
                absl::string_view id_or_arn, v1::Failure& failure);

template <typename Request>
bool Includes(const Request& request, absl::string_view part) {
  return std::find(request.include().begin(), request.include().end(), part) !=
         request.include().end();
}

}  // namespace berth
