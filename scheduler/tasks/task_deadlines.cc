#include "scheduler/tasks/task_deadlines.h"

#include "absl/strings/strip.h"
#include "base/text.h"
#include "model/held_work.h"
#include "scheduler/core/budget.h"
#include "scheduler/placement/explain/wording.h"

namespace berth {
namespace {

absl::Time DeadlineOf(const Task& task) {
  const store::v1::Launch& launch = task.task_template->record;
  if (task.deactivating) return task.deactivating_until;
  if (task.wanted() && task.waiting() && launch.wait_seconds() > 0) {
    return task.created_at + absl::Seconds(launch.wait_seconds());
  }
  return task.wanted() ? RunLimitOf(task) : absl::InfiniteFuture();
}

}  // namespace

void TaskDeadlines::Start(absl::Duration reconnect_grace) {
  for (const auto& [id, task] : transaction_.state().tasks()) {
    const absl::Time earliest =
        task->waiting() ? transaction_.now() + reconnect_grace : absl::InfinitePast();
    due_.Mark(task->cluster(), id, std::max(DeadlineOf(*task), earliest));
  }
}

void TaskDeadlines::OnTaskChanged(const Task& task, std::optional<TaskLifecycle> /*before*/) {
  due_.Forget(task.cluster(), task.id);
  due_.Mark(task.cluster(), task.id, DeadlineOf(task));
}

void TaskDeadlines::Enforce(const std::string& cluster, int32_t& budget) {
  while (budget > 0) {
    const std::optional<TaskId> id = due_.Take(cluster, transaction_.now());
    if (!id) return;
    const Task& task = *transaction_.state().FindTask(*id);
    const store::v1::Launch& launch = task.task_template->record;
    budget -= CostOfChanging(*task.task_template);
    if (task.deactivating) {
      transaction_.UpdateTask(task, [](Task& drained) { drained.deactivating = false; });
    } else if (task.waiting()) {
      // A held task is marked again when it is released.
      if (IsHeld(transaction_.state(), task)) continue;
      const Diagnosis& diagnosis = placers_.ExplainQueue(task);
      placers_.For(cluster).Charge(budget);
      transaction_.StopTask(
          task, {StopCause::kWaitTimeLimit, absl::StripSuffix(EcsReasonOf(diagnosis), "."),
                 ShortDuration(absl::Seconds(launch.wait_seconds())), SummaryOf(diagnosis)});
    } else {
      transaction_.StopTask(
          task, {StopCause::kRunTimeLimit, ShortDuration(absl::Seconds(launch.max_run_seconds()))});
    }
  }
}

}  // namespace berth
