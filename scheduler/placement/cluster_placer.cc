#include "scheduler/placement/cluster_placer.h"

#include <algorithm>
#include <deque>

#include "absl/container/flat_hash_set.h"
#include "scheduler/core/budget.h"
#include "scheduler/placement/explain/wording.h"
#include "scheduler/placement/fit/service_priority.h"
#include "scheduler/placement/fit/unreported_ports.h"

namespace berth {
namespace {

// This many checks take about 2 ms.
constexpr size_t kMaxChecksPerSummary = 20'000;
// One step in waking queues costs this many, beside the queues that it looks at.
constexpr size_t kChecksPerStep = 5;
// A task is checked against no more than this many of the instances that are on trial.
constexpr int32_t kMaxTrialsOffered = 16;

// Other providers' instances would only clutter an explanation.
bool Concerns(const Shape& shape, const Instance& instance) {
  return shape.provider.empty() || shape.provider == instance.provider;
}

}  // namespace

ClusterPlacer::ClusterPlacer(const State& state, const Cluster& cluster, const HostHealth& health,
                             const ScalingExplainer& explain_scaling)
    : state_(state),
      cluster_(cluster),
      subnets_(state.subnets()),
      health_(health),
      explain_scaling_(explain_scaling),
      selector_(cluster, subnets_),
      census_(cluster),
      waiting_(cluster, subnets_, selector_, census_) {}

void ClusterPlacer::OnInstanceChanged(const Instance& instance) {
  ++changes_;
  if (IsOnTrial(instance) && instance.connected && !instance.closed()) {
    on_trial_.emplace(instance.ordinal, &instance);
  } else {
    on_trial_.erase(instance.ordinal);
  }
  selector_.OnInstanceChanged(instance);
  census_.MarkStale(instance);
  waiting_.OnInstanceChanged(instance);
}

void ClusterPlacer::OnTasksChanged(const Instance& instance, const Task& task,
                                   int32_t joined_cohort, bool freed, absl::Time now) {
  ++changes_;
  selector_.OnTasksChanged(instance, task.task_template->cohort(), joined_cohort);
  census_.MarkStale(instance);
  waiting_.OnTasksChanged(instance, freed, now);
  // Its ports are known now, so work that waits for a fixed port may fit.
  if (task.status >= TaskStatus::kRunning && !freed &&
      HasDynamicPorts(*task.task_template->definition))
    waiting_.OnInstanceChanged(instance);
}

void ClusterPlacer::OnScalingPlanned() {
  for (const auto& [key, queue] : waiting_.queues()) {
    if (queue->first().task_template->scales()) queue->answer.reset();
  }
}

size_t ClusterPlacer::TakeChecks() {
  return std::exchange(checks_, 0) + selector_.TakeChecks() + waiting_.TakeChecks();
}

void ClusterPlacer::Charge(int32_t& budget) {
  const size_t checks = TakeChecks();
  budget -= static_cast<int32_t>(std::min<size_t>(checks / kChecksPerUnit, INT32_MAX / 2));
  checks_ = checks % kChecksPerUnit;
}

bool ClusterPlacer::ServeWaiting(Transaction& transaction, Random& random, int32_t& budget) {
  const absl::Time now = transaction.now();
  for (; waiting_.has_work() && budget > 0; Charge(budget)) {
    if (waiting_.WakeNext(now)) {
      checks_ += kChecksPerStep;
    } else if (waiting_.ReserveNext(now)) {
      ++changes_;
      --budget;
    } else {
      WaitList::Queue& queue = *waiting_.NextReady();
      budget -= CostOfChanging(*queue.first().task_template) * TasksIn(queue.parts);
      if (!ServeFirst(queue, transaction, random)) waiting_.Park(queue);
    }
  }
  return !waiting_.has_work();
}

bool ClusterPlacer::ServeFirst(WaitList::Queue& queue, Transaction& transaction, Random& random) {
  const absl::Time now = transaction.now();
  std::vector<Placement> placements;
  if (queue.gang()) {
    const GangPlacement gang_placement = PlaceGangNow(*queue.first_request(), now);
    if (gang_placement.placed < TasksIn(queue.parts)) return false;
    for (size_t part = 0; part < queue.parts.size(); ++part) {
      for (const Instance* instance : gang_placement.instances[part]) {
        placements.push_back(
            Grant(*queue.parts[part].shape, {*instance, instance->usage, subnets_}));
      }
    }
  } else {
    Aversion aversion = health_.AversionOf(*queue.first().task_template);
    if (!queue.requests.empty()) aversion.failed_on = queue.first_request()->failed_on();
    std::optional<Placement> placement =
        Place(queue.shape, queue.position(), aversion, now, random, queue.EndsBy(now));
    if (!placement) return false;
    if (queue.requests.empty()) {
      transaction.PlaceTask(queue.first(), *std::move(placement));
      return true;
    }
    placements.push_back(*std::move(placement));
  }
  waiting_.Fulfill(queue, std::move(placements));
  return true;
}

// A gang is placed by a scan. The index finds one instance at a time, and would have to step over
// every instance that the gang had already taken.
GangPlacement ClusterPlacer::PlaceGangNow(const PlacementRequest& request, absl::Time now) const {
  checks_ += cluster_.instances.size() * request.parts.size();
  std::vector<Aversion> aversions;
  aversions.reserve(request.sample_tasks.size());
  for (const Task& sample : request.sample_tasks) {
    aversions.push_back(health_.AversionOf(*sample.task_template));
  }
  return PlaceGang(
      cluster_, request.parts, [&](const Shape& shape, const Instance& instance) -> InstanceCost {
        const Site site = SiteAt(instance, request.position, request.EndsBy(now));
        if (!Fit(shape, site).empty()) return std::nullopt;
        InstanceCost::value_type cost{};
        // A host that has failed one node is avoided by all of them.
        for (const Aversion& aversion : aversions) {
          cost[0] = std::max<double>(cost[0], aversion.LevelOf(instance));
        }
        for (size_t term = 0; term < std::min(cost.size() - 1, shape.preferences.size()); ++term) {
          cost[term + 1] = AmountOf(shape.preferences[term].kind, shape, site);
        }
        return cost;
      });
}

GangPlacement ClusterPlacer::PlaceGangIfEmpty(const PlacementRequest& request) const {
  return PlaceGang(cluster_, request.parts,
                   [&](const Shape& shape, const Instance& instance) -> InstanceCost {
                     if (!FitsWhenEmpty(shape, {instance, instance.usage, subnets_}))
                       return std::nullopt;
                     return {{instance.machine.empty() ? 0.0 : 1.0}};
                   });
}

std::optional<Placement> ClusterPlacer::Place(const std::shared_ptr<const Shape>& shape,
                                              QueuePosition position, const Aversion& aversion,
                                              absl::Time now, Random& random, absl::Time ends_by) {
  const Instance* instance = FindTrialFor(*shape, position, aversion, now, ends_by);
  if (instance == nullptr) {
    const auto reserved_for = [&](const Instance& candidate) {
      return waiting_.reserved_room().ReservedFor(candidate, position, ends_by);
    };
    instance = selector_.Choose(shape, reserved_for, aversion, random);
  }
  if (instance == nullptr) return std::nullopt;
  return Grant(*shape, SiteAt(*instance, position));
}

// While other instances have room, no task would choose one that is on trial, and it would never
// come back. So work that loses nothing by a failed start goes there first.
const Instance* ClusterPlacer::FindTrialFor(const Shape& shape, QueuePosition position,
                                            const Aversion& aversion, absl::Time now,
                                            absl::Time ends_by) const {
  int32_t offered = 0;
  for (const auto& [ordinal, instance] : on_trial_) {
    if (++offered > kMaxTrialsOffered) break;
    if (aversion.Volunteers(*instance, now) &&
        Fit(shape, SiteAt(*instance, position, ends_by)).empty()) {
      return instance;
    }
  }
  return nullptr;
}

Site ClusterPlacer::SiteAt(const Instance& instance, QueuePosition position,
                           absl::Time ends_by) const {
  return {instance, instance.usage, subnets_,
          waiting_.reserved_room().ReservedFor(instance, position, ends_by)};
}

std::vector<Census::Group> ClusterPlacer::GroupsFor(const Shape& shape, Census::Instances apart) {
  for (const Instance* reserved : waiting_.reserved_room().Instances()) apart.insert(reserved);
  if (shape.barred != nullptr) {
    for (const auto& [id, reason] : shape.barred->reasons) {
      const Instance* instance = state_.FindInstance(id);
      if (instance != nullptr && instance->active) apart.insert(instance);
    }
  }
  std::vector<Census::Group> groups = census_.GroupsFor(shape, apart);
  checks_ += kChecksPerUnit + 2 * groups.size();
  return groups;
}

Diagnosis ClusterPlacer::Explain(const Shape& shape, QueuePosition position) {
  std::vector<AlikeSites> sites;
  for (const auto [instance, count] : GroupsFor(shape, {})) {
    if (Concerns(shape, *instance)) sites.push_back({SiteAt(*instance, position), count});
  }
  return Diagnose(shape, sites);
}

Diagnosis ClusterPlacer::Explain(const PlacementRequest& request, size_t part,
                                 const GangPlacement& placed, absl::Time now) {
  const Shape& shape = *request.parts[part].shape;
  Census::Instances taken;
  for (const auto& instances : placed.instances) taken.insert(instances.begin(), instances.end());
  std::vector<AlikeSites> sites;
  for (const auto [instance, count] : GroupsFor(shape, taken)) {
    if (!taken.contains(instance))
      sites.push_back({SiteAt(*instance, request.position, request.EndsBy(now)), count});
  }
  return Diagnose(shape, sites);
}

bool ClusterPlacer::IsCurrent(const WaitList::Queue& queue, absl::Time now) const {
  // An explanation that mentions instance groups contains times, so it soon goes out of date.
  if (queue.answer && !queue.answer->diagnosis.groups.empty() &&
      now - queue.answer->at >= absl::Seconds(1))
    return false;
  return queue.answer && queue.answer->changes == changes_ &&
         queue.answer->negated_priority == queue.position().negated_priority;
}

const Diagnosis& ClusterPlacer::Refresh(WaitList::Queue& queue, absl::Time now) {
  queue.answer = {Explain(*queue.shape, queue.position()), now, changes_,
                  queue.position().negated_priority};
  explain_scaling_(*queue.first().task_template, *queue.shape, 0, queue.answer->diagnosis);
  return queue.answer->diagnosis;
}

const Diagnosis& ClusterPlacer::ExplainQueue(const Task& task, absl::Time now,
                                             absl::Duration max_age) {
  WaitList::Queue& queue = *waiting_.queues().at(task.task_template->shape_key);
  const bool recent = queue.answer && now - queue.answer->at < max_age &&
                      queue.answer->diagnosis.verdict != Verdict::kFits;
  return recent || IsCurrent(queue, now) ? queue.answer->diagnosis : Refresh(queue, now);
}

DryRunResult ClusterPlacer::DryRun(const TaskTemplate& task_template, const Shape& shape,
                                   int32_t count) const {
  const QueuePosition position = QueuePosition::Last(PriorityOf(task_template));
  Subnets subnets = shape.subnets.empty() ? Subnets() : subnets_;
  std::deque<Usage> usages;
  std::vector<AlikeSites> sites;
  DryRunResult dry_run;
  for (const auto& [ordinal, instance] : cluster_.instances) {
    if (!Concerns(shape, *instance)) continue;
    const Task* reserved_for = waiting_.reserved_room().ReservedFor(*instance, position);
    const bool fits = Fit(shape, {*instance, instance->usage, subnets, reserved_for}).empty();
    const Site site{*instance, fits ? usages.emplace_back(instance->usage) : instance->usage,
                    subnets, reserved_for};
    sites.push_back({site});
    while (fits && Fit(shape, site).empty()) {
      if (++dry_run.fitting == count) return dry_run;
      const Placement placement = Grant(shape, site);
      usages.back().Add(task_template, placement);
      if (placement.interface) subnets.Take(placement.interface->address);
    }
  }
  dry_run.rest = Diagnose(shape, sites);
  explain_scaling_(task_template, shape, INT32_MAX, *dry_run.rest);
  return dry_run;
}

std::vector<WaitingGroup> ClusterPlacer::SummarizeWaiting(absl::Time now) {
  // The oldest answers are refreshed first.
  std::vector<std::tuple<absl::Time, QueuePosition, WaitList::Queue*>> queues;
  for (const auto& [key, queue] : waiting_.queues()) {
    queues.emplace_back(queue->answer ? queue->answer->at : absl::InfinitePast(), queue->position(),
                        queue.get());
  }
  std::ranges::sort(queues);
  const size_t checks_before = checks_;
  absl::btree_map<std::pair<absl::string_view, absl::string_view>, WaitingGroup> groups;
  for (const auto& [answered_at, position, queue] : queues) {
    if (checks_ - checks_before < kMaxChecksPerSummary && !IsCurrent(*queue, now))
      Refresh(*queue, now);
    const Diagnosis* diagnosis = queue->answer ? &queue->answer->diagnosis : nullptr;
    const absl::string_view verdict = diagnosis ? NameOf(diagnosis->verdict) : "UNKNOWN";
    const absl::string_view cause = diagnosis ? CauseOf(*diagnosis) : "";
    WaitingGroup& group =
        groups.try_emplace({verdict, cause}, WaitingGroup{verdict, cause}).first->second;
    group.tasks += static_cast<int32_t>(queue->tasks.size());
    // The oldest task is the first of one of the queue's priorities.
    for (auto first = queue->tasks.begin(); first != queue->tasks.end();
         first = queue->tasks.upper_bound({first->first.negated_priority, UINT64_MAX})) {
      const Task* task = first->second;
      if (group.oldest == nullptr || task->ordinal < group.oldest->ordinal) group.oldest = task;
    }
  }
  std::vector<WaitingGroup> result;
  for (const auto& [key, group] : groups) result.push_back(group);
  return result;
}

}  // namespace berth
