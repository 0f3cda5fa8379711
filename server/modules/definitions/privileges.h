#pragma once

#include <optional>
#include <span>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "model/task.h"
#include "server/lookup/lookup.h"
#include "server/rpc/call.h"

// What a task may do without the privileged permission. It may not reach out of its containers into
// its host, except where the server's config allows it. Overrides have no field that could.
namespace berth::definitions {

// Returns the path of the first field that needs the permission in every cluster, such as
// "volumes[0].host.sourcePath".
std::optional<std::string> FirstPrivilegeIn(const Call& call, const v1::TaskDefinition& definition);
std::optional<std::string> FirstPrivilegeIn(const Call& call,
                                            const v1::RegisterTaskDefinitionRequest& definition);

// Each of these refuses the caller, which lacks the permission, if the tasks need it.
absl::Status CheckUnprivileged(const Call& call, const TaskTemplate& tasks);
absl::Status CheckUnprivilegedJob(const Call& call, const v1::TaskDefinition& definition,
                                  std::span<const std::string> clusters);
// This passes if `reference` names no definition in `cluster`.
absl::Status CheckUnprivileged(const Call& call, absl::string_view reference,
                               const Cluster* cluster);

// The same as a check for an AccessRule, for a request with the fields `taskDefinition` and
// `cluster`.
template <typename Request>
absl::Status RunsUnprivileged(Call& call, const Request& request) {
  return CheckUnprivileged(call, request.task_definition(), FindCluster(call, request.cluster()));
}

}  // namespace berth::definitions
