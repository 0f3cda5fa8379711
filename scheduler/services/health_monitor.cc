#include "scheduler/services/health_monitor.h"

#include <algorithm>
#include <optional>
#include <string>

#include "model/failing_check.h"
#include "model/task_failure.h"

namespace berth {
namespace {

// How long an agent that has come back may take to report what has changed.
constexpr absl::Duration kTimeToReport = absl::Seconds(5);

std::optional<FailingCheck> FailingCheckOf(const Task& task) {
  return FailingCheck::OfTask(*task.task_template->definition, task.containers);
}

}  // namespace

absl::Time UnhealthyFrom(const Task& task, const Service& service) {
  if (!task.wanted() || task.status != TaskStatus::kRunning) return absl::InfiniteFuture();
  const agent::v1::ProbeState probe = task.probe();
  if (task.health() == agent::v1::HEALTH_UNHEALTHY || probe == agent::v1::PROBE_STATE_FAILING) {
    return task.started_at + service.grace_period();
  }
  if (probe != agent::v1::PROBE_STATE_WAITING) return absl::InfiniteFuture();
  absl::Duration grace = service.grace_period();
  for (const auto& container : task.task_template->definition->container_definitions()) {
    grace = std::max(grace, absl::Seconds(container.health_check().start_period()));
  }
  // A container that is restarted in place waits for its first answer again.
  return std::max(task.started_at, task.probe_changed_at) + grace + kTimeToAnswer;
}

std::string WhyNotReady(const Task& task) {
  if (task.status != TaskStatus::kRunning) return "is starting";
  const std::optional<FailingCheck> check = FailingCheckOf(task);
  return check ? check->Phrase() : "has not passed its health check";
}

std::string ProbeFailureOf(const Task& task) {
  const std::optional<FailingCheck> check = FailingCheckOf(task);
  return check && check->is_probe() ? check->detail : "";
}

ServiceEvent UnhealthyEvent(const Task& task) {
  const FailingCheck check = FailingCheckOf(task).value_or(FailingCheck());
  if (!check.is_probe())
    return {
        .kind = ServiceEvent::kTaskFailedCheck, .tasks = {task.id}, .detail = check.EventDetail()};
  const store::v1::Launch& launch = task.task_template->record;
  return {.kind = ServiceEvent::kTaskNotAnswering,
          .tasks = {task.id},
          .place = task.placement->host->host_id,
          .port = launch.load_balancers_size() == 1 ? launch.load_balancers(0).container_port() : 0,
          .subject = TrafficSourceOf(launch),
          .detail = check.EventDetail()};
}

HealthMonitor::HealthMonitor(Transaction& transaction, ClusterRotation& rotation)
    : transaction_(transaction), due_(rotation) {
  transaction.changes().task.Connect(this, &HealthMonitor::OnTaskChanged);
  transaction.changes().instance.Connect(this, &HealthMonitor::OnInstanceChanged);
}

void HealthMonitor::Watch(const Task& task) {
  if (!task.task_template->in_service()) return;
  due_.Forget(task.cluster(), task.id);
  if (task.status != TaskStatus::kRunning || task.ready()) return;
  // A task that never answered is stopped when it is judged, so it is watched until then.
  if (HasHappened(task.unhealthy_at) && task.probe() != agent::v1::PROBE_STATE_WAITING) return;
  const auto fresh_from = fresh_from_.find(task.placement->instance);
  if (fresh_from == fresh_from_.end()) return;
  const Service& service = *transaction_.state()
                                .FindCluster(task.cluster())
                                ->FindService(task.task_template->record.service());
  due_.Mark(task.cluster(), task.id, std::max(UnhealthyFrom(task, service), fresh_from->second));
}

const Task* HealthMonitor::TakeUnhealthy(const std::string& cluster) {
  const std::optional<TaskId> id = due_.Take(cluster, transaction_.now());
  return id ? transaction_.state().FindTask(*id) : nullptr;
}

void HealthMonitor::OnTaskChanged(const Task& task, std::optional<TaskLifecycle> /*before*/) {
  Watch(task);
}

void HealthMonitor::OnInstanceChanged(const Instance& instance) {
  const bool heard = instance.connected && !instance.silent;
  if (heard == fresh_from_.contains(instance.id)) return;
  if (heard) {
    fresh_from_[instance.id] =
        instance.tasks.empty() ? absl::InfinitePast() : transaction_.now() + kTimeToReport;
  } else {
    fresh_from_.erase(instance.id);
  }
  for (const auto& [ordinal, task] : instance.tasks) Watch(*task);
}

}  // namespace berth
