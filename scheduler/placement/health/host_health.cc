#include "scheduler/placement/health/host_health.h"

#include <algorithm>
#include <string>
#include <utility>

#include "model/job_state.h"
#include "scheduler/placement/fit/fit.h"
#include "scheduler/placement/health/task_outcome.h"

namespace berth {
namespace {

// Work that has failed on an instance leaves its trial to other work for this long. If the instance
// only lacks something that this work needs, it is then soon back in use.
constexpr absl::Duration kHeadStartOfOtherWork = absl::Seconds(10);

// A launch costs money, so work that has never started causes one more at most.
constexpr int32_t kMaxFailedHostsForLaunch = 1;

// At work's first failed start, this many tasks are searched for any of the same work that run.
constexpr int32_t kMaxTasksSearched = 1000;

// Reviewing this many failures takes about as long as placing one task.
constexpr size_t kFailuresPerPlacement = 32;

bool RunsOtherWork(const Instance& instance) {
  return std::ranges::any_of(instance.tasks, [](const auto& entry) {
    return entry.second->status == TaskStatus::kRunning && !entry.second->task_template->daemon();
  });
}

// A task that waits under an ordered strategy moves on to the strategy's other providers.
bool CouldHold(const Shape& shape, const Site& site) {
  const std::string& provider = site.instance.provider;
  if (!shape.ordered || provider == shape.provider ||
      std::ranges::count(shape.providers, provider) == 0) {
    return FitsWhenEmpty(shape, site);
  }
  Shape moved = shape;
  moved.provider = provider;
  return FitsWhenEmpty(moved, site);
}

}  // namespace

HostHealth::HostHealth(Transaction& transaction, ShapeCache& shapes)
    : transaction_(transaction), state_(transaction.state()), shapes_(shapes) {
  transaction.changes().task.Connect(this, &HostHealth::OnTaskChanged);
  transaction.changes().instance.Connect(this, &HostHealth::OnInstanceChanged);
  set_aside_.suspected.Connect([this](const Instance& instance) { changed.Emit(instance); });
  set_aside_.paused.Connect([this](const Instance& instance, absl::Time trial_at) {
    ForEachFailedOn(instance, [&](WorkHistory& history) {
      history.PauseOn(instance.id, trial_at + kHeadStartOfOtherWork);
    });
  });
  set_aside_.restored.Connect([this](const Instance& instance) {
    ForEachFailedOn(instance, [&](WorkHistory& history) { history.Forget(instance.id); });
  });
}

HostHealth::Key HostHealth::KeyOf(const TaskTemplate& task_template) {
  const store::v1::Launch& record = task_template.record;
  return {task_template.shape_id, record.revision(), record.family(), record.cluster()};
}

HostHealth::Work* HostHealth::Find(const TaskTemplate& task_template) {
  const auto found = works_.find(KeyOf(task_template));
  return found == works_.end() ? nullptr : &found->second;
}

HostHealth::Work& HostHealth::FindOrAdd(const Task& task) {
  return works_.try_emplace(KeyOf(*task.task_template), task).first->second;
}

Aversion HostHealth::AversionOf(const TaskTemplate& task_template) const {
  const auto found = works_.find(KeyOf(task_template));
  return {.history = found == works_.end() ? nullptr : &found->second.history,
          .is_retried = task_template.in_service() || IsJob(task_template)};
}

std::shared_ptr<const BarredHosts> HostHealth::BarsOf(const TaskTemplate& task_template) const {
  const auto found = works_.find(KeyOf(task_template));
  return found == works_.end() ? nullptr : found->second.bars;
}

bool HostHealth::MayBlameHost(const Task& task) {
  if (task.stop_cause.kind == StopCause::kEngineUnavailable) return true;
  Work* work = FailedToStartOnHost(task) ? Find(*task.task_template) : nullptr;
  return work != nullptr && !work->history.FailsEverywhere() &&
         (work->history.has_started() || HasAlternative(*work));
}

void HostHealth::OnTaskChanged(const Task& task, std::optional<TaskLifecycle> before) {
  if (!task.placement) return;
  if (!before || before->status == TaskStatus::kProvisioning) {
    Work* work = Find(*task.task_template);
    if (work != nullptr && work->history.OnPlaced(task)) MarkNow(*work);
    return;
  }
  if (before->status >= TaskStatus::kStopping || task.status == TaskStatus::kPending) return;
  if (before->status == TaskStatus::kPending && HasStarted(task)) OnStart(task);
  if (task.status >= TaskStatus::kStopping) {
    OnEnd(task);
  } else if (IsUnwell(task)) {
    // Its replacement is placed before it is stopped.
    OnCrash(task);
  }
}

void HostHealth::OnStart(const Task& task) {
  const Instance& instance = *state_.FindInstance(task.placement->instance);
  set_aside_.OnStart(instance);
  Work* work = Find(*task.task_template);
  if (work == nullptr) return;
  const auto confirm = [&](InstanceId id, const FailureOnHost& failure, int32_t starts) {
    const Instance* other = state_.FindInstance(id);
    if (other != nullptr && other->active) Confirm(*work, *other, failure, starts);
  };
  if (!work->history.OnStart(task, confirm)) return;
  work->searched_in_vain_at = 0;
  MarkNow(*work);
}

// A sound host can lack a device, or fail to reach a registry that is going up and down. Such
// failures count only against the one instance that has them, and not if it is of use for other
// work.
void HostHealth::Confirm(Work& work, const Instance& instance, const FailureOnHost& failure,
                         int32_t starts) {
  const WorkHistory& history = work.history;
  const bool doubtful = failure.in_pull || history.depends_on_host_setup();
  const bool counts =
      doubtful ? !history.failed_on_several() && !RunsOtherWork(instance) : history.MostlyStarts();
  if (set_aside_.OnConfirmed(instance, failure.at, counts ? starts : 0, failure.reason) &&
      doubtful) {
    work.singled_out = instance.id;
  }
}

void HostHealth::OnEnd(const Task& task) {
  if (FailedToStartOnHost(task)) {
    OnFailedStart(task);
  } else if (Crashed(task, transaction_.now())) {
    OnCrash(task);
  } else if (Work* work = Find(*task.task_template); work != nullptr && Succeeded(task)) {
    work->history.OnSuccess(task);
  }
}

void HostHealth::OnFailedStart(const Task& task) {
  Work& work = FindOrAdd(task);
  if (!std::exchange(work.has_failed_to_start, true)) FindRunningTasks(work.history);
  work.history.OnFailedStart(task, transaction_.now(), state_.meta().last_task_ordinal());
  const Instance& instance = *state_.FindInstance(task.placement->instance);
  set_aside_.OnFailedStart(instance, task, work.history.has_started());
  // A replica that fits only on one machine starts nowhere else, so nothing would ever confirm its
  // failures. Its running siblings do, until it fails on the machine's replacement too.
  const FailureOnHost& failure = *work.history.FailureOn(instance.id);
  if (IsReplica(*task.task_template) && !instance.machine.empty() && work.history.has_started() &&
      !failure.in_pull && !work.history.failed_on_several() &&
      !(work.history.depends_on_host_setup() && RunsOtherWork(instance)) &&
      set_aside_.OnConfirmed(instance, failure.at, 1, failure.reason)) {
    work.singled_out = instance.id;
  }
  MarkNow(work);
  const JobElement* element = state_.jobs().FindElement(task.id);
  if (work.bars == nullptr && (element != nullptr || IsReplica(*task.task_template)))
    work.bars = std::make_shared<BarredHosts>(BarredHosts{++last_bars_id_});
  if (element == nullptr) return;
  size_t nodes = 0;
  for (const store::v1::JobPart& part : element->job->needs->record.parts()) nodes += part.count();
  if (std::exchange(work.hosts_needed, nodes) > nodes) work.searched_in_vain_at = 0;
}

// Starts are not followed while nothing fails, so the earlier ones are known only by their tasks.
void HostHealth::FindRunningTasks(WorkHistory& history) const {
  const TaskTemplate& task_template = history.task_template();
  const Cluster& cluster = *state_.FindCluster(task_template.record.cluster());
  const auto cohort = cluster.cohorts.find(task_template.cohort());
  if (cohort == cluster.cohorts.end()) return;
  int32_t searched = 0;
  for (const auto& [ordinal, count] : cohort->second) {
    const Instance& instance = *cluster.instances.at(ordinal);
    for (const auto& [task_ordinal, task] : instance.tasks) {
      if (++searched > kMaxTasksSearched) return;
      if (task->status != TaskStatus::kRunning ||
          KeyOf(*task->task_template) != KeyOf(task_template))
        continue;
      history.NoteRunningOn(instance.id);
      break;
    }
  }
}

void HostHealth::OnCrash(const Task& task) {
  if (task.task_template->daemon()) return;
  Work& work = FindOrAdd(task);
  work.history.OnCrash(task, transaction_.now(), state_.meta().last_task_ordinal());
  due_.Mark(KeyOf(work), transaction_.now() + WorkHistory::kMemory);
}

void HostHealth::OnInstanceChanged(const Instance& instance) {
  ++fleet_changes_;
  for (const Key& key : barring_) {
    const Work& work = works_.at(key);
    if (std::ranges::count(work.alternatives, instance.id) > 0) MarkNow(work);
  }
}

void HostHealth::ForEachFailedOn(const Instance& instance,
                                 absl::FunctionRef<void(WorkHistory&)> change) {
  for (auto& [key, work] : works_) {
    if (work.history.FailureOn(instance.id) == nullptr) continue;
    change(work.history);
    MarkNow(work);
  }
}

absl::Time HostHealth::next() const {
  if (works_.size() > kMaxHistories) return absl::InfinitePast();
  return std::min(due_.next(), set_aside_.next());
}

bool HostHealth::Reconcile(int32_t& budget) {
  if (next() > transaction_.now()) return true;
  if (!set_aside_.Reconcile(budget)) return false;
  for (; budget > 0 && works_.size() > kMaxHistories; --budget) {
    Erase(std::ranges::min_element(works_, {}, [](const auto& entry) {
            return entry.second.history.last_failed_at();
          })->second);
  }
  while (budget > 0) {
    const std::optional<Key> key = due_.Take(transaction_.now());
    if (!key) return true;
    Work& work = works_.at(*key);
    budget -= 1 + static_cast<int32_t>(work.history.failures().size() / kFailuresPerPlacement);
    Review(work);
  }
  return false;
}

void HostHealth::Review(Work& work) {
  const auto exists = [&](InstanceId id) {
    const Instance* instance = state_.FindInstance(id);
    return instance != nullptr && instance->active;
  };
  WorkHistory& history = work.history;
  if (work.singled_out && history.failed_on_several()) {
    const InstanceId id = *std::exchange(work.singled_out, std::nullopt);
    if (exists(id)) set_aside_.Acquit(*state_.FindInstance(id));
  }
  const size_t failures = history.failures().size();
  const absl::Time next = history.Expire(transaction_.now(), exists);
  if (history.failures().size() < failures) work.searched_in_vain_at = 0;
  // The count of hosts tried must outlive those hosts, or scaling would replace them for ever.
  const absl::Time forget_at = history.last_failed_at() + WorkHistory::kMemory;
  if (history.failures().empty() && forget_at <= transaction_.now()) return Erase(work);
  // A job that fails everywhere is left to use up its attempts. A service never gives up.
  const bool may_wait = IsReplica(history.task_template()) || !history.FailsEverywhere();
  if (work.bars != nullptr) SetBars(work, may_wait && HasAlternative(work));
  due_.Mark(KeyOf(work), history.failures().empty() ? forget_at : next);
}

void HostHealth::SetBars(Work& work, bool barred) {
  BarredHosts::Reasons reasons;
  for (const auto& [id, failure] : work.history.failures()) {
    if (barred && failure.paused_until > transaction_.now()) reasons.emplace(id, failure.reason);
  }
  const BarredHosts::Reasons before = std::exchange(work.bars->reasons, std::move(reasons));
  const BarredHosts::Reasons& after = work.bars->reasons;
  if (after.empty()) {
    barring_.erase(KeyOf(work));
  } else {
    barring_.insert(KeyOf(work));
  }
  for (const BarredHosts::Reasons* some : {&before, &after}) {
    for (const auto& [id, reason] : *some) {
      if (before.contains(id) == after.contains(id)) continue;
      const Instance* instance = state_.FindInstance(id);
      if (instance != nullptr && instance->active) changed.Emit(*instance);
    }
  }
}

void HostHealth::Erase(Work& work) {
  if (work.bars != nullptr) SetBars(work, /*barred=*/false);
  const auto entry = works_.find(KeyOf(work));
  due_.Forget(entry->first);
  works_.erase(entry);
}

// The search stops at the first instances that will do. It is repeated only when one of those no
// longer does, or after it was in vain when the fleet has changed.
bool HostHealth::HasAlternative(Work& work) {
  const WorkHistory& history = work.history;
  const auto shape = shapes_.Get(history.task_template());
  if (!shape.ok()) return false;
  const auto will_do = [&](const Instance* instance) {
    return instance != nullptr && instance->active && !instance->lost() && !instance->closed() &&
           !instance->impaired() && !history.FailedToStartOn(instance->id) &&
           CouldHold(**shape, {*instance, instance->usage, state_.subnets()});
  };
  std::vector<InstanceId>& found = work.alternatives;
  std::erase_if(found, [&](InstanceId id) { return !will_do(state_.FindInstance(id)); });
  if (found.size() < work.hosts_needed && work.searched_in_vain_at != fleet_changes_) {
    found.clear();
    const Cluster& cluster = *state_.FindCluster(history.task_template().record.cluster());
    for (const auto& [ordinal, instance] : cluster.instances) {
      if (will_do(instance)) found.push_back(instance->id);
      if (found.size() == work.hosts_needed) return true;
    }
    work.searched_in_vain_at = fleet_changes_;
  }
  if (found.size() >= work.hosts_needed) return true;
  if (!history.task_template().scales() ||
      history.hosts_failed_since_start() > kMaxFailedHostsForLaunch) {
    return false;
  }
  const auto failed_machines = std::ranges::count_if(history.failures(), [&](const auto& entry) {
    const Instance* instance = state_.FindInstance(entry.first);
    return entry.second.failed_starts > 0 && instance != nullptr && !instance->machine.empty();
  });
  return std::cmp_greater_equal(most_machines(history.task_template(), **shape) - failed_machines,
                                work.hosts_needed);
}

}  // namespace berth
