#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "berth/v1/task.pb.h"
#include "server/rpc/call.h"

namespace berth::tasks {

// Checks the parts of a request that all its tasks will share, and returns their template.
absl::StatusOr<std::shared_ptr<const TaskTemplate>> MakeTaskTemplate(
    const Call& call, const Cluster& cluster, const v1::RunTaskRequest& request);

}  // namespace berth::tasks
