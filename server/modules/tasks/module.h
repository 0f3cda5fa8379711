#pragma once

#include "berth/v1/service_deployment.pb.h"
#include "berth/v1/task.pb.h"
#include "server/engine/registry.h"

// Running, stopping, listing and protecting tasks.
namespace berth::tasks {

void Register(Registry& registry);

// Holds, for each client token whose RunTask is still being placed, the repeats of that call. They
// run when it has finished, and then find its record.
struct CallsInFlight final : Component {
  absl::flat_hash_map<std::string, std::vector<std::function<void()>>> repeats;
};

// run_task.cc. These two answer once the scheduling loop has placed or refused their tasks.
absl::Status RunTask(CallsInFlight& in_flight, Call& call, const v1::RunTaskRequest& request,
                     const Reply& reply);
absl::Status StartTask(Call& call, const v1::StartTaskRequest& request, const Reply& reply);

// tasks.cc
BERTH_HANDLER(StopTask);
absl::Status StopTasks(Call& call, const v1::StopTasksRequest& request, const Reply& reply);
absl::Status DescribeTasks(Call& call, const v1::DescribeTasksRequest& request, const Reply& reply);
BERTH_HANDLER(ListTasks);

// task_protection.cc
BERTH_HANDLER(UpdateTaskProtection);
BERTH_HANDLER(GetTaskProtection);

}  // namespace berth::tasks
