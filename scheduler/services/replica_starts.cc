#include "scheduler/services/replica_starts.h"

#include <iterator>
#include <memory>
#include <optional>
#include <vector>

#include "scheduler/core/budget.h"
#include "scheduler/placement/provider_split.h"
#include "scheduler/services/replica_plan.h"
#include "scheduler/services/rollout.h"

namespace berth {

void StartReplicas(Transaction& transaction, Placers& placers, ServiceTasks& tasks, int32_t count,
                   int32_t& budget) {
  const Service& service = tasks.service;
  const Task* waiting = nullptr;
  for (; count > 0 && budget > 0 && !IsAtTaskLimit(transaction.state()); --count) {
    std::shared_ptr<const TaskTemplate> task_template = service.task_template;
    if (IsSplit(*task_template)) {
      task_template = OnProvider(transaction.state(), *task_template,
                                 NextProvider(*task_template, tasks.by_provider()));
    }
    const bool full = waiting != nullptr && waiting->task_template == task_template;
    const Task& task = placers.Create(
        task_template, transaction.now(),
        full ? std::nullopt
             : placers.Place(*task_template, placers.ShapeOf(*task_template), budget));
    budget -= CostOfChanging(*task_template);
    if (task.waiting()) waiting = &task;
    tasks.backoff.OnLaunch();
  }
}

void StartMissingReplicas(Transaction& transaction, Placers& placers, ServiceTracker& tracker,
                          const std::string& cluster, int32_t& budget) {
  if (!placers.HasWorkIn(cluster)) return;
  const absl::Time now = transaction.now();
  std::vector<ServiceTasks*> due;
  while (std::ssize(due) < budget) {
    ServiceTasks* tasks = tracker.TakeDue(cluster);
    if (tasks == nullptr) break;
    due.push_back(tasks);
  }
  for (ServiceTasks* tasks : due) {
    const Service& service = tasks->service;
    tracker.Mark(service, now);
    if (!service.active() || service.daemon() || PlanReplicas(*tasks, now).start == 0) {
      continue;
    }
    // The failure of the task that has ended may trip the circuit breaker, which changes the plan.
    RecordProgress(transaction, *tasks);
    if (tracker.IsBehind(service)) continue;
    StartReplicas(transaction, placers, *tasks, PlanReplicas(*tasks, now).start, budget);
  }
}

}  // namespace berth
