#pragma once

#include <algorithm>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "berth/v1/common.pb.h"
#include "server/rpc/call.h"

// Finds records by the names, ids and ARNs in requests. A Find function returns null for what does
// not exist, and a Require function returns the error that ECS gives. A caller that is confined to
// some clusters finds only those.
namespace berth {

// The most names that one request may list, unless its field says otherwise.
inline constexpr int kMaxNamesPerCall = 1000;

// Finds a cluster, whether it is active or deleted.
const Cluster* FindCluster(const Call& call, absl::string_view name_or_arn);
absl::StatusOr<const Cluster*> RequireCluster(const Call& call, absl::string_view name_or_arn);

// Returns the cluster in `resource` if that is an ARN with a cluster, or else `name_or_arn`'s.
absl::StatusOr<const Cluster*> RequireClusterOf(const Call& call, absl::string_view resource,
                                                absl::string_view name_or_arn);

// A scope check for a stream, whose handler looks things up as the server. It refuses a confined
// caller that does not reach the cluster that RequireClusterOf would find.
absl::Status CheckReach(const Call& call, absl::string_view resource,
                        absl::string_view name_or_arn);

// A revision is hidden from a caller that is outside its Audience, and from all once it is deleted
// and has no live task.
bool IsVisible(const Call& call, const Definition& definition);

enum class Revision { kRequired, kLatestByDefault };

// `cluster` is the one in which the definition is to run, if the request says.
absl::StatusOr<const Definition*> RequireDefinition(const Call& call, absl::string_view reference,
                                                    Revision revision,
                                                    const Cluster* cluster = nullptr);

// Finds an instance that is still registered.
const Instance* FindInstance(const Call& call, const Cluster& cluster, absl::string_view id_or_arn);
absl::StatusOr<const Instance*> RequireInstance(const Call& call, const Cluster& cluster,
                                                absl::string_view field,
                                                absl::string_view id_or_arn);

// Returns the last record of a deregistered instance. Call it after FindInstance has found nothing.
absl::StatusOr<std::optional<Instance>> FindFormerInstance(const Call& call, const Cluster& cluster,
                                                           absl::string_view id_or_arn);

// Points to the live task itself, or to a copy of a stopped task from the archive. Only a task that
// is still wanted() may be passed to the transaction.
using TaskPtr = std::shared_ptr<const Task>;

absl::StatusOr<TaskPtr> FindTask(const Call& call, TaskId id);
absl::StatusOr<TaskPtr> FindTask(const Call& call, const Cluster& cluster,
                                 absl::string_view id_or_arn);
absl::StatusOr<TaskPtr> RequireTask(const Call& call, const Cluster& cluster,
                                    absl::string_view field, absl::string_view id_or_arn);

// Returns a service in any status. The cluster in an ARN takes precedence over `cluster`.
absl::StatusOr<const Service*> RequireService(const Call& call, absl::string_view cluster,
                                              absl::string_view field,
                                              absl::string_view name_or_arn);

// Finds a deployment by the ARN of a service deployment or revision, or by "ecs-svc/ID" in
// `cluster`.
std::pair<const Service*, const Deployment*> FindDeployment(const Call& call,
                                                            absl::string_view cluster,
                                                            absl::string_view reference);

// An empty filter lets everything pass.
inline bool PassesFilter(absl::string_view filter, absl::string_view value) {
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
