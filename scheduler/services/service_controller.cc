#include "scheduler/services/service_controller.h"

#include <vector>

#include "model/task_failure.h"
#include "scheduler/core/budget.h"
#include "scheduler/services/replica_plan.h"
#include "scheduler/services/replica_starts.h"
#include "scheduler/services/rollout.h"

namespace berth {
namespace {

using enum TaskCategory;

constexpr absl::Duration kRetryAtTaskLimit = absl::Seconds(5);

const Task& Oldest(const ServiceTasks::Members& members) { return *members.begin()->second; }

}  // namespace

// Every task that starts or stops marks its service again. A service that runs out of budget, or
// that needs several steps, is therefore reconciled again soon.
bool ServiceController::ReconcileNext(const std::string& cluster, int32_t& budget) {
  ServiceTasks* tasks = tracker_.TakeDue(cluster);
  if (tasks == nullptr) return false;
  RecordProgress(transaction_, *tasks);
  // A rollback may just have begun. Categorizing the tasks marks the service again.
  if (tracker_.IsBehind(tasks->service)) return true;
  if (tasks->service.active()) tracker_.Mark(tasks->service, FlappingEnd(tasks->service));
  tracker_.reconciling.Emit(*tasks);
  if (!tasks->service.active()) {
    FinishDeletion(*tasks, budget);
  } else if (tasks->service.daemon()) {
    tracker_.daemon_due.Emit(*tasks);
  } else {
    ReconcileReplicas(*tasks, budget);
  }
  --budget;
  return true;
}

void ServiceController::ReconcileReplicas(ServiceTasks& tasks, int32_t& budget) {
  const Service& service = tasks.service;
  int32_t idle = tasks.Count({kOutgoingIdle});
  StopOutgoing(tasks, kOutgoingIdle, idle, budget);
  ReplicaPlan plan = PlanReplicas(tasks, transaction_.now());
  tracker_.Mark(service, plan.next);
  for (; plan.scale_in > 0 && budget > 0; --plan.scale_in) {
    const Task* task = NextToScaleIn(tasks);
    if (task == nullptr) break;
    Stop(*task, ScalingCause(service), budget);
  }
  for (; plan.stop_lost > 0 && budget > 0; --plan.stop_lost) {
    const TaskCategory category = tasks.Count({kLost}) > 0 ? kLost : kLostInOutage;
    Stop(Oldest(tasks.unprotected(category)), StopCause::kLostAndReplaced, budget);
  }
  for (; plan.stop_unhealthy > 0 && budget > 0; --plan.stop_unhealthy) {
    const Task& task = *tasks.unprotected(kUnhealthy).rbegin()->second;
    Stop(task, UnhealthyCause(task), budget);
  }
  StopOutgoing(tasks, kOutgoingAway, plan.stop_outgoing_away, budget);
  StopOutgoing(tasks, kOutgoingFresh, plan.stop_outgoing, budget);
  StopOutgoing(tasks, kOutgoingHealthy, plan.stop_outgoing, budget);
  StartReplicas(transaction_, placers_, tasks, plan.start, budget);
  if (plan.start > 0 && IsAtTaskLimit(transaction_.state()))
    tracker_.Mark(service, transaction_.now() + kRetryAtTaskLimit);
}

void ServiceController::StopOutgoing(ServiceTasks& tasks, TaskCategory category, int32_t& count,
                                     int32_t& budget) {
  const Service& service = tasks.service;
  std::vector<const Task*> oldest;
  for (const auto& [ordinal, task] : tasks.unprotected(category)) {
    if (count <= 0 || std::ssize(oldest) * CostOfChanging(*task->task_template) >= budget) break;
    oldest.push_back(task);
    --count;
  }
  for (const Task* chosen : oldest) {
    const Task& task = *chosen;
    const Instance& instance = *transaction_.state().FindInstance(task.placement->instance);
    if (task.task_template->record.deployment() != service.record.primary()) {
      // A serving task that is not surplus stops to make way, so its replacement is likely to come
      // here.
      const bool makes_way =
          category >= kOutgoingFresh && tasks.serving() <= tasks.desired() && !instance.closed();
      const absl::Time pulled_by =
          makes_way ? tracker_.Prefetch(service, instance) : absl::InfinitePast();
      if (pulled_by > transaction_.now()) {
        tracker_.Mark(service, pulled_by);
      } else {
        Stop(task, ScalingCause(service), budget);
      }
      continue;
    }
    Stop(task,
         instance.drain ? StopCause(StopCause::kInstanceDraining, service.name(), instance.host_id)
                        : StopCause(StopCause::kMovedForDaemon, instance.claims.room_for),
         budget);
  }
}

void ServiceController::FinishDeletion(ServiceTasks& tasks, int32_t& budget) {
  const Service& service = tasks.service;
  const absl::Time now = transaction_.now();
  if (service.record.status() == store::v1::Service::STATUS_DRAINING) {
    while (budget > 0 && tasks.AnyWanted() != nullptr)
      Stop(*tasks.AnyWanted(), StopCause::kServiceDeleted, budget);
    if (tasks.present() > 0 || tasks.AnyWanted() != nullptr) return;
    transaction_.UpdateService(service, [&](store::v1::Service& record) {
      record.set_status(store::v1::Service::STATUS_INACTIVE);
      record.set_inactive_at(absl::ToUnixMicros(now));
    });
    return;
  }
  const absl::Time expiry = absl::FromUnixMicros(service.record.inactive_at()) + kInactiveLife;
  if (now < expiry) {
    tracker_.Mark(service, expiry);
  } else if (tasks.size() == 0) {
    tracker_.Erase(service);
    transaction_.EraseService(service);
  }
}

void ServiceController::Stop(const Task& task, const StopCause& cause, int32_t& budget) {
  transaction_.StopTask(task, cause);
  budget -= CostOfChanging(*task.task_template);
}

}  // namespace berth
