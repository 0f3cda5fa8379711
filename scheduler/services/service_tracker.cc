#include "scheduler/services/service_tracker.h"

#include "absl/strings/str_cat.h"

namespace berth {
namespace {

// A task that has run for longer than this before it ends is replaced at once.
constexpr absl::Duration kShortLife = absl::Minutes(1);

// Whether the stop counts towards the circuit breaker and the backoff.
bool HasFailed(const StopCause& cause) {
  return cause.code() == StopCode::kFailedToStart ||
         cause.kind == StopCause::kEssentialContainerExited || cause.kind == StopCause::kUnhealthy;
}

// Returns a waiting task that the service no longer needs, or null if it has none.
const Task* UnneededWaitingTask(const ServiceTasks& tasks) {
  const ServiceTasks::Members& superseded = tasks.unprotected(TaskCategory::kSuperseded);
  if (!superseded.empty()) return superseded.begin()->second;
  const ServiceTasks::Members& waiting = tasks.unprotected(TaskCategory::kWaiting);
  return !waiting.empty() && tasks.staying() > tasks.desired() ? waiting.rbegin()->second : nullptr;
}

}  // namespace

void ServiceTracker::Start() {
  for (const auto& [name, cluster] : state_.clusters()) {
    CheckMassLoss(*cluster);
    for (const auto& [service_name, service] : cluster->services) OnServiceChanged(*service);
  }
  for (const auto& [id, task] : state_.tasks()) {
    if (task->task_template->in_service()) Recategorize(*task);
  }
}

void ServiceTracker::Erase(const Service& service) {
  services_.Forget(KeyOf(service));
  entries_.erase(KeyOf(service));
}

ServiceTasks* ServiceTracker::TakeDue() {
  const std::optional<Key> key = services_.Take(transaction_.now());
  return key ? &entries_.at(*key).tasks : nullptr;
}

bool ServiceTracker::CatchUp(int32_t& budget) {
  for (; budget > 0; --budget) {
    const std::optional<TaskId> id = tasks_.Take(transaction_.now());
    if (!id) return true;
    Recategorize(*state_.FindTask(*id));
  }
  return false;
}

bool ServiceTracker::StopUnneededWaitingTasks(int32_t& budget) {
  for (; budget > 0; --budget) {
    const std::optional<Key> key = withdrawals_.Take(transaction_.now());
    if (!key) return true;
    const ServiceTasks& tasks = entries_.at(*key).tasks;
    if (const Task* task = UnneededWaitingTask(tasks)) {
      transaction_.StopTask(*task, ScalingCause(tasks.service));
    }
  }
  return false;
}

ServiceTasks& ServiceTracker::Recategorize(const Task& task) {
  const Key key{task.cluster(), task.task_template->record.service()};
  ServiceTasks& tasks = entries_.at(key).tasks;
  const Instance* instance =
      task.placement ? state_.FindInstance(task.placement->instance) : nullptr;
  tasks_.Forget(task.id);
  tasks_.Mark(task.id, tasks.Update(task, instance, transaction_.now()));
  services_.Mark(key, transaction_.now());
  if (UnneededWaitingTask(tasks) != nullptr) withdrawals_.Mark(key, transaction_.now());
  if (task.task_template->daemon()) daemon_task_changed.Emit(task);
  return tasks;
}

void ServiceTracker::OnTaskChanged(const Task& task, std::optional<TaskLifecycle> before) {
  if (!task.task_template->in_service()) return;
  ServiceTasks& tasks = Recategorize(task);
  if (!task.placement) return;
  if (!before || before->status == TaskStatus::kProvisioning) tasks.started.Add(task.id);
  if (!before || !before->wanted || task.wanted()) return;
  if (task.stop_cause.code() == StopCode::kServiceSchedulerInitiated) tasks.stopped.Add(task.id);
  if (HasFailed(task.stop_cause)) NoteFailure(tasks, task);
}

void ServiceTracker::NoteFailure(ServiceTasks& tasks, const Task& task) {
  if (task.task_template->record.deployment() != tasks.service.record.primary()) return;
  ++tasks.failures;
  CrashLoopBackoff& backoff =
      task.task_template->daemon()
          ? tasks.host_backoffs[state_.FindInstance(task.placement->instance)->ordinal]
          : tasks.backoff;
  const absl::Time now = transaction_.now();
  if (task.stop_cause.kind == StopCause::kEssentialContainerExited &&
      HasHappened(task.started_at) && now - task.started_at >= kShortLife) {
    backoff = {};
  }
  backoff.OnFailure(now, absl::StrCat("task ", task.id.Short(), " on ",
                                      task.placement->host->host_id, ": ", task.stop_cause.Text()));
}

void ServiceTracker::OnServiceChanged(const Service& service) {
  Entry& entry = entries_.try_emplace(KeyOf(service), service).first->second;
  Mark(service, transaction_.now());
  std::string signature = absl::StrCat(service.record.primary(), " ", service.record.status(), " ",
                                       service.primary().rollout() == Deployment::ROLLOUT_FAILED,
                                       service.record.document().SerializeAsString());
  if (signature == entry.signature) return;
  entry.signature = std::move(signature);
  ServiceTasks& tasks = entry.tasks;
  tasks.failures = 0;
  tasks.backoff = {};
  tasks.host_backoffs.clear();
  tasks.reported_problems.clear();
  if (!service.daemon() || !service.active()) {
    tasks.hosts.clear();
    tasks.hosts_too_small.clear();
    tasks.hosts_awaiting_health.clear();
  }
  for (const Task* task : tasks.All()) Recategorize(*task);
  if (service.daemon()) daemon_changed.Emit(service);
}

void ServiceTracker::OnClaimsChanged(const Instance& instance) {
  for (const auto& [ordinal, task] : instance.tasks) {
    if (task->task_template->in_service() && !task->task_template->daemon()) Recategorize(*task);
  }
}

void ServiceTracker::OnInstanceChanged(const Instance& instance) {
  OnClaimsChanged(instance);
  CheckMassLoss(*state_.FindCluster(instance.cluster));
}

void ServiceTracker::CheckMassLoss(const Cluster& cluster) {
  const int32_t away = cluster.totals.disconnected_instances + cluster.totals.lost_instances;
  absl::Time& until = paused_until_[cluster.name()];
  if (away >= 2 && away > cluster.totals.connected_instances) {
    until = absl::InfiniteFuture();
  } else if (until == absl::InfiniteFuture()) {
    until = transaction_.now() + kMassLossGrace;
    for (const auto& [name, service] : cluster.services) Mark(*service, transaction_.now());
  }
}

absl::Time ServiceTracker::ReplacementsPausedUntil(const std::string& cluster) const {
  const auto found = paused_until_.find(cluster);
  return found == paused_until_.end() ? absl::InfinitePast() : found->second;
}

}  // namespace berth
