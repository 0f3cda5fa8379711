#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "berth/v1/task.pb.h"
#include "server/rpc/call.h"

namespace berth::tasks {

// Checks the parts of a request that all its tasks will share, and returns their template.
absl::StatusOr<std::shared_ptr<const TaskTemplate>> MakeTaskTemplate(
    const Call& call, const Cluster& cluster, const v1::RunTaskRequest& request);

// Fails if `more` tasks would take the cluster or the server past its limit. What services ask for
// counts as soon as they do, so that no route leads past the limit later.
absl::Status CheckRoomForTasks(const Call& call, const std::string& cluster,
                               absl::string_view field, int32_t more);

}  // namespace berth::tasks
