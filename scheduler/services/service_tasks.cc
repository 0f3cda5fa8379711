#include "scheduler/services/service_tasks.h"

#include <algorithm>
#include <utility>

#include "scheduler/services/health_monitor.h"

namespace berth {
namespace {

constexpr size_t kMaxNamedInEvent = 10;

// Tests moments against the current time, and remembers the earliest that is still to come.
class MomentTracker {
 public:
  explicit MomentTracker(absl::Time now) : now_(now) {}

  bool Passed(absl::Time moment) {
    if (moment > now_) next_ = std::min(next_, moment);
    return moment <= now_;
  }
  absl::Time next() const { return next_; }

 private:
  const absl::Time now_;
  absl::Time next_ = absl::InfiniteFuture();
};

bool IsOutgoing(const Task& task, const Service& service, const Instance* instance) {
  if (task.task_template->record.deployment() != service.record.primary()) return true;
  if (instance == nullptr || service.daemon()) return false;
  return instance->drain || std::ranges::count(instance->claims.evictions, task.id) > 0;
}

// Until a host has reported after a restore, its tasks are only what the backup remembers.
bool IsAway(const Instance* instance) {
  return instance != nullptr && (instance->silent || instance->in_outage ||
                                 (instance->unaccounted && instance->owes_outcomes));
}

bool IsHealthy(const Task& task, const Service& service, MomentTracker& time) {
  if (!task.ready()) return false;
  // A task settles from its first answer, so that one which listens and then crashes is caught.
  return task.has_health_check() ||
         time.Passed(std::max(task.started_at, task.probe_changed_at) + service.policy.settle_time);
}

TaskCategory Categorize(const Task& task, const Service& service, const Instance* instance,
                        MomentTracker& time) {
  using enum TaskCategory;
  if (!task.wanted()) return task.unreachable() ? kStranded : kStopping;
  if (task.unreachable()) return instance->in_outage ? kLostInOutage : kLost;
  if (HasHappened(task.unhealthy_at) && time.Passed(UnhealthyFrom(task, service)))
    return kUnhealthy;
  const bool outgoing = IsOutgoing(task, service, instance);
  if (task.waiting()) return outgoing ? kSuperseded : kWaiting;
  if (IsAway(instance)) return outgoing ? kOutgoingAway : kAway;
  if (IsHealthy(task, service, time)) return outgoing ? kOutgoingHealthy : kHealthy;
  if (!outgoing) return kStarting;
  // One that has stopped answering may recover, so it is not stopped as an idle one would be.
  if (task.probe() == agent::v1::PROBE_STATE_FAILING) return kUnhealthy;
  return task.ready() ? kOutgoingFresh : kOutgoingIdle;
}

}  // namespace

void CrashLoopBackoff::OnFailure(absl::Time now, std::string reason) {
  reason_ = std::move(reason);
  if (!std::exchange(launched_, false)) return;
  if (++rounds_ > 1) until_ = now + kPauses.Delay(rounds_ - 2);
}

void ServiceTasks::UnreportedTasks::Add(TaskId id) {
  ++count;
  if (some.size() < kMaxNamedInEvent) some.push_back(id);
}

absl::Time ServiceTasks::Update(const Task& task, const Instance* instance, absl::Time now) {
  const auto old = entries_.extract(task.ordinal);
  if (old) AdjustCounts(task, old.mapped(), -1);
  const auto reorder = [&](std::optional<ScaleInOrder::Membership> after) {
    const auto before = old ? old.mapped().for_scale_in : std::nullopt;
    if (before == after) return;
    if (before) scale_in_order_.Count(task, *before, -1);
    if (after) scale_in_order_.Count(task, *after, +1);
  };
  if (task.status == TaskStatus::kStopped) {
    reorder(std::nullopt);
    return absl::InfiniteFuture();
  }
  MomentTracker time(now);
  const TaskCategory category = Categorize(task, service, instance, time);
  const bool in_use = task.wanted() && !task.unreachable();
  const bool running = task.status == TaskStatus::kRunning;
  // Protection prevents scale-in and moves. It does not prevent the replacement of a failed task.
  Entry entry{.category = category,
              .is_protected = task.placement && category < TaskCategory::kUnhealthy &&
                              !time.Passed(task.protected_until),
              .ready = task.ready() && !IsAway(instance),
              .has_been_ready = task.ready() || (old && old.mapped().has_been_ready),
              .draining = in_use && instance != nullptr && instance->drain && !service.daemon(),
              .deployment = task.task_template->record.deployment(),
              .counts = {in_use && !running, in_use && running, !task.unreachable()},
              .of_provider = IsSplit(*task.task_template) && category <= TaskCategory::kHealthy
                                 ? &by_provider_[task.task_template->record.capacity_provider()]
                                 : nullptr};
  const bool is_starting = category == TaskCategory::kStarting;
  if (!service.daemon() && (is_starting || category == TaskCategory::kHealthy))
    entry.for_scale_in = {is_starting, entry.is_protected, IsPacked(service)};
  reorder(entry.for_scale_in);
  AdjustCounts(task, entries_[task.ordinal] = entry, +1);
  return time.next();
}

void ServiceTasks::AdjustCounts(const Task& task, const Entry& entry, int32_t sign) {
  Members& members = members_[Index(entry.category, entry.is_protected)];
  if (sign > 0) {
    members.emplace(task.ordinal, &task);
    if (entry.draining) on_draining_instances_.emplace(task.ordinal, &task);
  } else {
    members.erase(task.ordinal);
    if (entry.draining) on_draining_instances_.erase(task.ordinal);
  }
  ready_ += entry.ready ? sign : 0;
  starting_unready_ += entry.category == TaskCategory::kStarting && !entry.ready ? sign : 0;
  if (entry.of_provider != nullptr) *entry.of_provider += sign;
  Counts& counts = deployments_[entry.deployment];
  counts.pending += sign * entry.counts.pending;
  counts.running += sign * entry.counts.running;
  counts.present += sign * entry.counts.present;
  if (counts.present == 0) deployments_.erase(entry.deployment);
}

const Task* ServiceTasks::AnyWanted() const {
  for (size_t index = 0; index < Index(TaskCategory::kStopping, false); ++index) {
    if (!members_[index].empty()) return members_[index].begin()->second;
  }
  return nullptr;
}

int32_t ServiceTasks::Count(std::initializer_list<TaskCategory> categories) const {
  size_t count = 0;
  for (const TaskCategory category : categories)
    count += unprotected(category).size() + protected_tasks(category).size();
  return static_cast<int32_t>(count);
}

ServiceTasks::Counts ServiceTasks::CountsOf(uint64_t deployment) const {
  const auto found = deployments_.find(deployment);
  return found == deployments_.end() ? Counts() : found->second;
}

void ServiceTasks::BeginRollout(absl::Time now) {
  prefetches.clear();
  progressed_at = now;
  failures = {};
  failure_reported_at = absl::InfinitePast();
  backoff = {};
  blamed_instances.clear();
  host_backoffs.clear();
  host_on_trial.reset();
  reported_problems.clear();
  if (service.daemon() && service.active()) return;
  for (auto* set :
       {&hosts, &hosts_awaiting_health, &hosts_blocked, &hosts_awaiting_trial, &hosts_excused}) {
    set->clear();
  }
}

void ServiceTasks::ForgetHost(uint32_t ordinal) {
  for (auto* set :
       {&hosts, &hosts_awaiting_health, &hosts_blocked, &hosts_awaiting_trial, &hosts_excused}) {
    set->erase(ordinal);
  }
  host_backoffs.erase(ordinal);
  if (host_on_trial == ordinal) host_on_trial.reset();
}

bool ServiceTasks::crash_looping() const {
  return backoff.impaired() && Count({TaskCategory::kHealthy}) < desired();
}

int32_t ServiceTasks::desired() const {
  if (!service.active()) return 0;
  return service.daemon() ? static_cast<int32_t>(hosts.size())
                          : service.record.document().desired_count();
}

}  // namespace berth
