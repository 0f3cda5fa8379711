#include "scheduler/services/service_tracker.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "model/task_failure.h"
#include "protocol/agent_features.h"
#include "scheduler/services/task_failures.h"

namespace berth {
namespace {

// A change to a service categorizes this many of its tasks at once, so that the reply to the call
// is up to date for all but the largest services. Later slices do the rest.
constexpr int32_t kTasksSweptAtOnce = 200;
// Categorizing this many tasks costs one unit of a slice's budget.
constexpr size_t kCategorizedPerUnit = 4;

// Whether the service pauses between launches because its tasks keep failing. After a failure that
// is a host's, its waiting tasks keep their place in line for a sound host.
bool PausesForItsOwnFailures(const ServiceTasks& tasks, absl::Time now) {
  return tasks.backoff.impaired() && tasks.backoff.until() > now && tasks.blamed_instances.empty();
}

struct Withdrawal {
  const Task* task = nullptr;
  bool for_pause = false;
};

// Returns a waiting task that the service does not need now, if it has one.
Withdrawal NextWithdrawal(const ServiceTasks& tasks, absl::Time now) {
  const ServiceTasks::Members& superseded = tasks.unprotected(TaskCategory::kSuperseded);
  if (!superseded.empty()) return {.task = superseded.begin()->second};
  const ServiceTasks::Members& waiting = tasks.unprotected(TaskCategory::kWaiting);
  if (waiting.empty()) return {};
  const bool unneeded =
      tasks.staying() > tasks.desired() || tasks.service.primary().stopped_by_user();
  if (!unneeded && !PausesForItsOwnFailures(tasks, now)) return {};
  return {.task = waiting.rbegin()->second, .for_pause = !unneeded};
}

StopCause PauseCause() {
  return {StopCause::kOtherSchedulerStop,
          "Its service's tasks keep failing, so it waits for no room until its next launch"};
}

}  // namespace

void ServiceTracker::Start() {
  for (const auto& [name, cluster] : state_.clusters()) {
    for (const auto& [service_name, service] : cluster->services) OnServiceChanged(*service);
  }
  for (const auto& [id, task] : state_.tasks()) {
    if (task->task_template->in_service()) Recategorize(*task);
  }
  for (auto& [key, entry] : entries_) entry.sweep_from.reset();
}

void ServiceTracker::Erase(const Service& service) {
  for (auto* queues : {&services_, &withdrawals_, &sweeps_})
    queues->Forget(service.cluster(), service.name());
  entries_.erase(KeyOf(service));
}

ServiceTasks* ServiceTracker::TakeDue(const std::string& cluster) {
  const std::optional<std::string> name = services_.Take(cluster, transaction_.now());
  return name ? &entries_.at({cluster, *name}).tasks : nullptr;
}

bool ServiceTracker::CatchUp(const std::string& cluster, int32_t& budget) {
  const absl::Time now = transaction_.now();
  for (; budget > 0; --budget) {
    if (const std::optional<InstanceId> changed = instances_.Take(cluster, now)) {
      const Instance* instance = state_.FindInstance(*changed);
      if (instance == nullptr) continue;
      RecategorizeTasksOn(*instance);
      budget -= static_cast<int32_t>(instance->tasks.size() / kCategorizedPerUnit);
    } else if (const std::optional<std::string> name = sweeps_.Take(cluster, now)) {
      Sweep(entries_.at({cluster, *name}), budget);
    } else if (const Task* unhealthy = health_.TakeUnhealthy(cluster)) {
      Judge(*unhealthy);
    } else if (const std::optional<TaskId> id = tasks_.Take(cluster, now)) {
      Recategorize(*state_.FindTask(*id));
    } else {
      return true;
    }
  }
  return false;
}

// The category of a task that is not wanted does not depend on its service.
void ServiceTracker::Sweep(Entry& entry, int32_t& budget) {
  const std::optional<uint64_t> from = std::exchange(entry.sweep_from, std::nullopt);
  if (!from) return;
  const Service& service = entry.tasks.service;
  const TasksByOrdinal& tasks = state_.FindCluster(service.cluster())
                                    ->wanted_by_label.With(TaskLabel::kService, service.name());
  auto task = tasks.lower_bound(*from);
  for (; task != tasks.end() && budget > 0; ++task, --budget) {
    Recategorize(*task->second);
    health_.Watch(*task->second);
  }
  if (task == tasks.end()) return;
  entry.sweep_from = task->first;
  sweeps_.Mark(service.cluster(), service.name(), transaction_.now());
}

void ServiceTracker::MarkWithdrawal(const Service& service) {
  withdrawals_.Mark(service.cluster(), service.name(), transaction_.now());
}

bool ServiceTracker::StopUnneededWaitingTasks(const std::string& cluster, int32_t& budget) {
  for (; budget > 0; --budget) {
    const std::optional<std::string> name = withdrawals_.Take(cluster, transaction_.now());
    if (!name) return true;
    const ServiceTasks& tasks = entries_.at({cluster, *name}).tasks;
    const auto [task, for_pause] = NextWithdrawal(tasks, transaction_.now());
    if (task == nullptr) continue;
    transaction_.StopTask(*task, for_pause ? PauseCause() : ScalingCause(tasks.service));
  }
  return false;
}

ServiceTasks& ServiceTracker::Recategorize(const Task& task) {
  const Key key{task.cluster(), task.task_template->record.service()};
  ServiceTasks& tasks = entries_.at(key).tasks;
  const Instance* instance =
      task.placement ? state_.FindInstance(task.placement->instance) : nullptr;
  tasks_.Forget(task.cluster(), task.id);
  tasks_.Mark(task.cluster(), task.id, tasks.Update(task, instance, transaction_.now()));
  Mark(tasks.service, transaction_.now());
  if (NextWithdrawal(tasks, transaction_.now()).task != nullptr) MarkWithdrawal(tasks.service);
  if (task.task_template->daemon()) daemon_task_changed.Emit(task);
  return tasks;
}

// The failure counts now, since a task that has served may run on until it has been replaced. One
// that never answered has nothing to lose, and is stopped at once.
void ServiceTracker::Judge(const Task& task) {
  const absl::Time now = transaction_.now();
  if (!HasHappened(task.unhealthy_at)) {
    transaction_.UpdateTask(task, [&](Task& unhealthy) { unhealthy.unhealthy_at = now; });
    ServiceTasks& tasks = Recategorize(task);
    NoteUnhealthyTask(tasks, task, *state_.FindInstance(task.placement->instance), now);
    if (PausesForItsOwnFailures(tasks, now)) MarkWithdrawal(tasks.service);
  }
  if (task.probe() == agent::v1::PROBE_STATE_WAITING)
    transaction_.StopTask(task, UnhealthyCause(task));
}

void ServiceTracker::OnTaskChanged(const Task& task, std::optional<TaskLifecycle> before) {
  if (!task.task_template->in_service()) return;
  ServiceTasks& tasks = Recategorize(task);
  tasks.progressed_at = transaction_.now();
  if (!task.placement) return;
  if (!before || before->status == TaskStatus::kProvisioning) tasks.started.Add(task.id);
  if (!before || task.wanted()) return;
  if (before->wanted && task.stop_cause.code() == StopCode::kServiceSchedulerInitiated)
    tasks.stopped.Add(task.id);
  // Only now does the task have its containers' last report, which tells whose fault it was.
  const bool has_ended =
      before->status < TaskStatus::kStopping && task.status == TaskStatus::kStopping;
  if (!has_ended) return;
  const bool was_dropped = WasDroppedAtOnce(task, transaction_.now());
  if (was_dropped || task.stop_cause.code() == StopCode::kFailedToStart ||
      task.stop_cause.code() == StopCode::kEssentialContainerExited) {
    NoteEndedTask(tasks, task, *state_.FindInstance(task.placement->instance),
                  was_dropped || is_hosts_fault(task), transaction_.now());
    if (PausesForItsOwnFailures(tasks, transaction_.now())) MarkWithdrawal(tasks.service);
  }
}

void ServiceTracker::OnServiceChanged(const Service& service) {
  Entry& entry = entries_.try_emplace(KeyOf(service), service).first->second;
  ServiceTasks& tasks = entry.tasks;
  const absl::Time now = transaction_.now();
  const auto changes = [](std::string& known, std::string present) {
    known.swap(present);
    return known != present;
  };
  const bool new_rollout = changes(
      entry.rollout, absl::StrCat(service.record.primary(), " ", service.record.status(), " ",
                                  service.primary().rollout() == Deployment::ROLLOUT_FAILED));
  const bool new_timing =
      changes(entry.timing, absl::StrCat(absl::ToInt64Seconds(service.grace_period()), " ",
                                         absl::ToInt64Seconds(service.policy.settle_time), " ",
                                         IsPacked(service)));
  const bool new_settings = changes(entry.document, service.record.document().SerializeAsString());
  if (new_rollout) tasks.BeginRollout(now);
  if (new_rollout || new_timing) {
    entry.sweep_from = 0;
    int32_t budget = kTasksSweptAtOnce;
    Sweep(entry, budget);
  }
  Mark(service, now);
  if (NextWithdrawal(tasks, now).task != nullptr) MarkWithdrawal(service);
  if (service.daemon() && (new_rollout || new_settings)) daemon_changed.Emit(service);
}

void ServiceTracker::OnClaimsChanged(const Instance& instance) {
  for (const auto& [ordinal, task] : instance.tasks) {
    if (task->task_template->in_service() && !task->task_template->daemon()) Recategorize(*task);
  }
}

// One call can change a thousand instances, so their tasks are left to CatchUp. A change by the
// scheduler itself has been charged to its budget, and its next decision may depend on it.
void ServiceTracker::OnInstanceChanged(const Instance& instance) {
  if (rotation_.is_serving()) {
    RecategorizeTasksOn(instance);
  } else if (!instance.tasks.empty()) {
    instances_.Mark(instance.cluster, instance.id, transaction_.now());
  }
}

void ServiceTracker::RecategorizeTasksOn(const Instance& instance) {
  for (const auto& [ordinal, task] : instance.tasks) {
    if (task->task_template->in_service()) Recategorize(*task);
  }
}

absl::Time ServiceTracker::PrefetchEnd(const Service& service, const Instance& instance) const {
  if (instance.impaired() || std::ranges::count(instance.features, kPrefetchFeature) == 0)
    return absl::InfinitePast();
  const auto& prefetches = Of(service).prefetches;
  const auto asked = prefetches.find(instance.id);
  return asked == prefetches.end() ? absl::InfiniteFuture() : asked->second;
}

absl::Time ServiceTracker::Prefetch(const Service& service, const Instance& instance) {
  if (PrefetchEnd(service, instance) == absl::InfiniteFuture()) {
    Of(service).prefetches[instance.id] = transaction_.now() + kMaxPrefetchWait;
    prefetch_wanted.Emit(service, instance);
  }
  return PrefetchEnd(service, instance);
}

void ServiceTracker::OnPrefetched(const Service& service, const Instance& instance) {
  Of(service).prefetches[instance.id] = absl::InfinitePast();
  Mark(service, transaction_.now());
  prefetched.Emit(instance);
}

}  // namespace berth
