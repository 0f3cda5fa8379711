#include "base/status.h"
#include "server/lookup/lookup.h"
#include "server/modules/tasks/module.h"
#include "server/rpc/field_rules.h"
#include "server/rpc/timestamps.h"

namespace berth::tasks {
namespace {

constexpr int32_t kDefaultMinutes = 120;
constexpr int32_t kMaxMinutes = 30 * 24 * 60;

// Applies `change` to each task that can be protected, and reports them all.
template <typename Request, typename Response>
absl::Status ForEachTask(Call& call, const Request& request, Response& response,
                         absl::FunctionRef<void(const Task&)> change) {
  ASSIGN_OR_RETURN(const Cluster* cluster, RequireCluster(call, request.cluster()));
  RETURN_IF_ERROR(CheckCount("tasks", request.tasks_size(), 1, kMaxNamesPerCall));
  std::vector<TaskPtr> tasks;
  for (const std::string& reference : request.tasks()) {
    ASSIGN_OR_RETURN(TaskPtr task, FindTask(call, *cluster, reference));
    if (task == nullptr) {
      SetMissing(call, *cluster, "task", reference, *response.add_failures());
    } else if (task->wanted() && task->task_template->in_service() &&
               !task->task_template->daemon()) {
      tasks.push_back(std::move(task));
    } else {
      v1::Failure& failure = *response.add_failures();
      failure.set_arn(call.arns.OfTask(cluster->name(), task->id));
      failure.set_reason("TASK_NOT_VALID");
      failure.set_detail(
          "Only a replica of a service can be protected, and only until it is stopped.");
    }
  }
  for (const TaskPtr& task : tasks) {
    change(*task);
    v1::ProtectedTask& shown = *response.add_protected_tasks();
    shown.set_task_arn(call.arns.OfTask(cluster->name(), task->id));
    shown.set_protection_enabled(task->protected_until > call.now());
    if (shown.protection_enabled())
      SetTime(task->protected_until, *shown.mutable_expiration_date());
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status UpdateTaskProtection(Call& call, const v1::UpdateTaskProtectionRequest& request,
                                  v1::UpdateTaskProtectionResponse& response) {
  const int32_t minutes =
      request.has_expires_in_minutes() ? request.expires_in_minutes() : kDefaultMinutes;
  RETURN_IF_ERROR(CheckRange("expiresInMinutes", minutes, 1, kMaxMinutes));
  const absl::Time until =
      request.protection_enabled() ? call.now() + absl::Minutes(minutes) : absl::Time();
  return ForEachTask(call, request, response, [&](const Task& task) {
    call.transaction.UpdateTask(task, [&](Task& changed) { changed.protected_until = until; });
  });
}

absl::Status GetTaskProtection(Call& call, const v1::GetTaskProtectionRequest& request,
                               v1::GetTaskProtectionResponse& response) {
  return ForEachTask(call, request, response, [](const Task&) {});
}

}  // namespace berth::tasks
