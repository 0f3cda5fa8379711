#include "scheduler/placement/cluster_scheduler.h"

#include <algorithm>
#include <deque>

#include "absl/container/flat_hash_set.h"

namespace berth {
namespace {

// Checking this many sites takes about 10 ms.
constexpr size_t kMaxSitesPerSummary = 100'000;

// Scanning this many instances takes about as long as placing one task.
constexpr size_t kSitesPerPlacement = 50;

// Other providers' instances would only clutter an explanation.
bool Concerns(const Shape& shape, const Instance& instance) {
  return shape.provider.empty() || shape.provider == instance.provider;
}

}  // namespace

ClusterScheduler::ClusterScheduler(const Cluster& cluster, const Subnets& subnets,
                                   const Amendment& amend)
    : cluster_(cluster),
      subnets_(subnets),
      amend_(amend),
      placer_(cluster, subnets),
      waiting_(cluster, subnets) {}

void ClusterScheduler::OnInstanceChanged(const Instance& instance) {
  ++changes_;
  placer_.OnInstanceChanged(instance);
  waiting_.OnInstanceChanged(instance);
}

void ClusterScheduler::OnTasksChanged(const Instance& instance, const Task& task,
                                      int32_t joined_cohort, bool freed, absl::Time now) {
  ++changes_;
  placer_.OnTasksChanged(instance, task.launch->cohort(), joined_cohort);
  waiting_.OnTasksChanged(instance, freed, now);
}

void ClusterScheduler::OnOutlookChanged() {
  for (const auto& [key, queue] : waiting_.queues()) {
    if (queue->first().launch->scales()) queue->answer.reset();
  }
}

bool ClusterScheduler::ServeWaiting(Transaction& transaction, Random& random, int32_t& budget) {
  const auto charge = [&](size_t checks) {
    budget -= static_cast<int32_t>(checks / kSitesPerPlacement);
  };
  served_at_ = JudgedAt(transaction.now());
  while (waiting_.has_work() && budget > 0) {
    if (waiting_.has_news()) {
      charge(waiting_.WakeNext(transaction.now()));
      continue;
    }
    --budget;
    if (waiting_.TakeNextHold(transaction.now())) {
      ++changes_;
      charge(cluster_.instances.size());
      continue;
    }
    WaitList::Queue& queue = *waiting_.NextReady();
    if (queue.gang()) charge(cluster_.instances.size());
    if (!ServeFirst(queue, transaction, random)) waiting_.Park(queue);
  }
  return !waiting_.has_work();
}

bool ClusterScheduler::ServeFirst(WaitList::Queue& queue, Transaction& transaction,
                                  Random& random) {
  const absl::Time now = transaction.now();
  std::vector<Placement> placements;
  if (queue.gang()) {
    const Seating seating = SeatNow(*queue.first_bid(), now);
    if (seating.seated < TasksIn(queue.parts)) return false;
    for (size_t part = 0; part < queue.parts.size(); ++part) {
      for (const Instance* instance : seating.instances[part]) {
        placements.push_back(
            Grant(*queue.parts[part].shape, {*instance, instance->usage, subnets_}));
      }
    }
  } else {
    std::optional<Placement> placement =
        Place(queue.shape, queue.turn(), random, queue.EndsBy(now));
    if (!placement) return false;
    if (queue.bids.empty()) {
      transaction.PlaceTask(queue.first(), *std::move(placement));
      return true;
    }
    placements.push_back(*std::move(placement));
  }
  waiting_.Award(queue, std::move(placements));
  return true;
}

// A gang is placed by a scan. The index finds one instance at a time, and would have to step over
// every instance that the gang had already taken.
Seating ClusterScheduler::SeatNow(const Bid& bid, absl::Time now) const {
  return Seat(cluster_, bid.parts, [&](const Shape& shape, const Instance& instance) -> SeatCost {
    const Site site = SiteAt(instance, bid.turn, bid.EndsBy(now));
    if (!Fit(shape, site).empty()) return std::nullopt;
    SeatCost::value_type cost{};
    for (size_t term = 0; term < std::min(cost.size(), shape.preferences.size()); ++term) {
      cost[term] = AmountOf(shape.preferences[term].kind, shape, site);
    }
    return cost;
  });
}

Seating ClusterScheduler::SeatIfEmpty(const Bid& bid) const {
  return Seat(cluster_, bid.parts, [&](const Shape& shape, const Instance& instance) -> SeatCost {
    if (!FitsWhenEmpty(shape, {instance, instance.usage, subnets_})) return std::nullopt;
    return {{instance.machine.empty() ? 0.0 : 1.0}};
  });
}

std::optional<Placement> ClusterScheduler::Place(const std::shared_ptr<const Shape>& shape,
                                                 Turn turn, Random& random, absl::Time ends_by) {
  const Instance* instance = placer_.Choose(
      shape,
      [&](const Instance& candidate) { return waiting_.holds().HeldFor(candidate, turn, ends_by); },
      random);
  if (instance == nullptr) return std::nullopt;
  return Grant(*shape, SiteAt(*instance, turn));
}

Site ClusterScheduler::SiteAt(const Instance& instance, Turn turn, absl::Time ends_by) const {
  return {instance, instance.usage, subnets_, waiting_.holds().HeldFor(instance, turn, ends_by)};
}

Diagnosis ClusterScheduler::Explain(const Shape& shape, Turn turn) const {
  std::vector<Site> sites;
  sites.reserve(cluster_.instances.size());
  for (const auto& [ordinal, instance] : cluster_.instances) {
    if (Concerns(shape, *instance)) sites.push_back(SiteAt(*instance, turn));
  }
  return Diagnose(shape, sites);
}

Diagnosis ClusterScheduler::Explain(const Bid& bid, size_t part, const Seating& seated,
                                    absl::Time now) const {
  absl::flat_hash_set<const Instance*> taken;
  for (const auto& instances : seated.instances) taken.insert(instances.begin(), instances.end());
  std::vector<Site> sites;
  for (const auto& [ordinal, instance] : cluster_.instances) {
    if (!taken.contains(instance)) sites.push_back(SiteAt(*instance, bid.turn, bid.EndsBy(now)));
  }
  return Diagnose(*bid.parts[part].shape, sites);
}

bool ClusterScheduler::IsCurrent(const WaitList::Queue& queue, absl::Time now) const {
  // An explanation that mentions instance groups contains times, so it soon goes out of date.
  if (queue.answer && !queue.answer->diagnosis.groups.empty() &&
      now - queue.answer->at >= absl::Seconds(1))
    return false;
  return queue.answer && queue.answer->changes == changes_ &&
         queue.answer->negated_priority == queue.turn().negated_priority;
}

const Diagnosis& ClusterScheduler::Refresh(WaitList::Queue& queue, absl::Time now) {
  queue.answer = {Explain(*queue.shape, queue.turn()), now, changes_,
                  queue.turn().negated_priority};
  amend_(*queue.first().launch, *queue.shape, 0, queue.answer->diagnosis);
  return queue.answer->diagnosis;
}

const Diagnosis& ClusterScheduler::ExplainQueue(const Task& task, absl::Time now,
                                                absl::Duration max_age) {
  WaitList::Queue& queue = *waiting_.queues().at(task.launch->shape_key);
  const bool recent = queue.answer && now - queue.answer->at < max_age &&
                      queue.answer->diagnosis.verdict != Verdict::kFits;
  return recent || IsCurrent(queue, now) ? queue.answer->diagnosis : Refresh(queue, now);
}

Rehearsal ClusterScheduler::Rehearse(const Launch& launch, const Shape& shape,
                                     int32_t count) const {
  const Turn turn = Turn::Last(launch.record.priority());
  Subnets subnets = shape.subnets.empty() ? Subnets() : subnets_;
  std::deque<Usage> usages;
  std::vector<Site> sites;
  Rehearsal rehearsal;
  for (const auto& [ordinal, instance] : cluster_.instances) {
    if (!Concerns(shape, *instance)) continue;
    const Task* held_for = waiting_.holds().HeldFor(*instance, turn);
    const bool fits = Fit(shape, {*instance, instance->usage, subnets, held_for}).empty();
    const Site& site = sites.emplace_back(
        Site{*instance, fits ? usages.emplace_back(instance->usage) : instance->usage, subnets,
             held_for});
    while (fits && Fit(shape, site).empty()) {
      if (++rehearsal.fitting == count) return rehearsal;
      const Placement placement = Grant(shape, site);
      usages.back().Add(launch, placement);
      if (placement.interface) subnets.Take(placement.interface->address);
    }
  }
  rehearsal.rest = Diagnose(shape, sites);
  amend_(launch, shape, INT32_MAX, *rehearsal.rest);
  return rehearsal;
}

std::vector<WaitingGroup> ClusterScheduler::SummarizeWaiting(absl::Time now) {
  std::vector<WaitList::Queue*> queues;
  for (const auto& [key, queue] : waiting_.queues()) queues.push_back(queue.get());
  std::ranges::sort(queues, {}, [](const WaitList::Queue* queue) {
    return std::pair(queue->answer ? queue->answer->at : absl::InfinitePast(), queue->turn());
  });
  size_t sites = 0;
  absl::btree_map<std::pair<absl::string_view, absl::string_view>, WaitingGroup> groups;
  for (WaitList::Queue* queue : queues) {
    if (!IsCurrent(*queue, now) && sites < kMaxSitesPerSummary) {
      Refresh(*queue, now);
      sites += cluster_.instances.size() + kSitesPerPlacement;
    }
    const Diagnosis* diagnosis = queue->answer ? &queue->answer->diagnosis : nullptr;
    const absl::string_view verdict = diagnosis ? NameOf(diagnosis->verdict) : "UNKNOWN";
    const absl::string_view cause = diagnosis ? diagnosis->Cause() : "";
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
