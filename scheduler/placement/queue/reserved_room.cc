#include "scheduler/placement/queue/reserved_room.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/strip.h"
#include "scheduler/placement/queue/barred_key.h"
#include "scheduler/placement/queue/services_first.h"

namespace berth {
namespace {

// These are the failures that reserving room on an instance can cure.
constexpr Checks kCuredByReserving = kResourceChecks | Checks{Check::kPort};

// Jobs and tasks with time limits are sure to end, so room beside them stays reserved for longer.
constexpr absl::Duration kPatienceWithJobs = absl::Hours(1);

bool WillEmpty(const Instance& instance) {
  return std::ranges::all_of(instance.tasks, [](const auto& entry) {
    return entry.second->task_template->daemon() || IsSureToEnd(*entry.second);
  });
}

// Daemons never end, so what they hold cannot be collected for anything else.
bool FitsBesideDaemons(const Reservation& need, const Instance& instance) {
  ResourceTotals taken;
  taken.Add(need.resources);
  for (const auto& [ordinal, task] : instance.tasks) {
    if (!task->task_template->daemon() || !task->wanted()) continue;
    const Reservation& held = task->task_template->reservation;
    if (held.SharesPortWith(need)) return false;
    taken.Add(held.resources);
  }
  return std::ranges::all_of(kAllResources, [&](Resource resource) {
    return need.resources[resource] == 0 || taken[resource] <= instance.capacity[resource];
  });
}

bool IsLedByService(const WaitQueue& queue) { return queue.first().task_template->in_service(); }

// Returns whether the position is that of a job, or of a task that was given a higher priority.
// Jobs and tasks draw their ordinals from one sequence.
bool IsJobOrUrgent(const Cluster& cluster, QueuePosition position) {
  if (position.negated_priority == -kServicePriority) return false;
  return position.negated_priority < 0 ||
         (position != QueuePosition::Last(-position.negated_priority) &&
          !cluster.wanted_tasks.contains(position.ordinal));
}

}  // namespace

Checks IncurableFailures(const WaitQueue& queue, const Shape& shape, const Site& site) {
  const Checks failed = Fit(shape, site);
  const Checks incurable =
      failed - kCuredByReserving - (queue.gang() ? Checks{Check::kDistinctInstance} : Checks());
  return incurable.empty() ? PermanentFailures(shape, site, failed) : incurable;
}

Resources MostToCollect(const WaitQueue& queue, const Instance& instance) {
  const Usage& usage = instance.usage;
  Resources room = instance.capacity;
  room.LowerTo(
      Resources(room).Add(IsLedByService(queue) ? usage.of_services : usage.of_daemons, -1));
  return room;
}

const Task* ReservedRoom::ReservedFor(const Instance& instance, QueuePosition position,
                                      absl::Time ends_by) const {
  if (entries_.empty()) return nullptr;
  const auto entry = entries_.find(&instance);
  if (entry == entries_.end()) return nullptr;
  Owner& owner = *entry->second.owner;
  if (position <= owner.position() || position == owner.queue->position()) return nullptr;
  if (ends_by != absl::InfiniteFuture() && ends_by <= StartOf(owner)) return nullptr;
  // A service that may wait for ever keeps out only the plain tasks, like those that it waits for.
  if (IsLedByService(*owner.queue) && IsJobOrUrgent(cluster_, position) &&
      StartOf(owner) == absl::InfiniteFuture()) {
    return nullptr;
  }
  return &owner.queue->first(entry->second.part);
}

absl::Time ReservedRoom::StartOf(Owner& owner) const {
  if (owner.start_at) return *owner.start_at;
  owner.start_at = absl::InfinitePast();
  for (const Instance* instance : owner.instances) {
    Entry& entry = entries_.at(instance);
    if (!entry.room_at) {
      const Shape& shape = *owner.queue->parts[entry.part].shape;
      const Site site{*instance, instance->usage, subnets_};
      const bool is_open_ended =
          IsLedByService(*owner.queue) && OutlookFor(shape, site) != RoomOutlook::kSurely;
      entry.room_at = is_open_ended ? absl::InfiniteFuture() : RoomExpectedAt(shape, site);
    }
    owner.start_at = std::max(*owner.start_at, *entry.room_at);
  }
  return *owner.start_at;
}

WaitQueue* ReservedRoom::OwnerOf(const Instance& instance) const {
  const auto entry = entries_.find(&instance);
  return entry == entries_.end() ? nullptr : entry->second.owner->queue;
}

bool ReservedRoom::Has(const WaitQueue& queue) const {
  return std::ranges::count(owners_, &queue, &Owner::queue) > 0;
}

std::vector<WaitQueue*> ReservedRoom::Owners() const {
  std::vector<WaitQueue*> queues;
  for (const Owner& owner : owners_) queues.push_back(owner.queue);
  return queues;
}

std::vector<const Instance*> ReservedRoom::Instances() const {
  std::vector<const Instance*> instances;
  instances.reserve(entries_.size());
  for (const auto& [instance, entry] : entries_) instances.push_back(instance);
  return instances;
}

ReservedRoom::Owner* ReservedRoom::Find(const WaitQueue& queue) {
  const auto found = std::ranges::find(owners_, &queue, &Owner::queue);
  return found == owners_.end() ? nullptr : &*found;
}

const ReservedRoom::Owner& ReservedRoom::LastOwner() const {
  return *std::ranges::max_element(owners_, {}, &Owner::position);
}

bool ReservedRoom::IsNearFront(QueuePosition position) const {
  return owners_.size() < kMaxOwners || position <= LastOwner().position();
}

Site ReservedRoom::SiteFor(const WaitQueue& queue, const Instance& instance) const {
  return {instance, instance.usage, subnets_, ReservedFor(instance, queue.position())};
}

bool ReservedRoom::CanReserve(const WaitQueue& queue, const Shape& shape,
                              const Instance& instance) const {
  // Scaling will serve a single task elsewhere. A gang needs its first machines reserved while the
  // rest are launched.
  if (queue.scaled && !queue.gang()) return false;
  const auto entry = entries_.find(&instance);
  if (entry != entries_.end()) {
    const Owner& owner = *entry->second.owner;
    if (owner.frozen || (owner.queue != &queue && owner.position() < queue.position()))
      return false;
  }
  if (!MostToCollect(queue, instance).Covers(shape.reservation.resources)) return false;
  const Site site = SiteFor(queue, instance);
  if (!IncurableFailures(queue, shape, site).empty()) return false;
  if (IsLedByService(queue)) return OutlookFor(shape, site) != RoomOutlook::kNever;
  return cluster_.daemons.empty() || Fit(shape, site).empty() ||
         FitsBesideDaemons(shape.reservation, instance);
}

void ReservedRoom::Reserve(WaitQueue& queue, absl::Time now) {
  InstanceCost best;
  const GangPlacement gang_placement = PlaceGang(
      cluster_, queue.parts, [&](const Shape& shape, const Instance& instance) -> InstanceCost {
        const Site site = SiteFor(queue, instance);
        const bool fits = queue.gang() && Fit(shape, site).empty();
        const InstanceCost cost{{fits ? 0.0 : 1.0, OwnerOf(instance) == &queue ? 0.0 : 1.0,
                                 MissingFraction(shape, site)}};
        // One task needs only the best instance, and CanReserve can look at all of its tasks.
        if (!queue.gang() && best && *best <= *cost) return std::nullopt;
        if (!CanReserve(queue, shape, instance)) return std::nullopt;
        return best = cost;
      });
  if (gang_placement.placed == 0) return Release(queue);
  Owner* owner = Find(queue);
  if (owner == nullptr) owner = &owners_.emplace_back(Owner{&queue});
  absl::flat_hash_set<const Instance*> chosen;
  for (size_t part = 0; part < gang_placement.instances.size(); ++part) {
    for (const Instance* instance : gang_placement.instances[part]) {
      chosen.insert(instance);
      Take(*owner, part, *instance, now);
    }
  }
  for (const Instance* instance : std::vector(owner->instances)) {
    if (!chosen.contains(instance)) Drop(*owner, *instance);
  }
  if (owners_.size() > kMaxOwners) Release(*LastOwner().queue);
}

void ReservedRoom::ReserveOn(WaitQueue& queue, const Instance& instance, absl::Time now) {
  Take(owners_.emplace_back(Owner{&queue}), 0, instance, now);
  if (owners_.size() > kMaxOwners) Release(*LastOwner().queue);
}

bool ReservedRoom::Reconsider(WaitQueue& queue, const Instance& instance, bool freed,
                              absl::Time now) {
  Owner* owner = Find(queue);
  if (owner != nullptr && owner->frozen) return false;
  if (OwnerOf(instance) == &queue) {
    if (!CanReserve(queue, *queue.parts[entries_.at(&instance).part].shape, instance))
      Release(queue);
    return false;
  }
  const bool lacks_some = owner == nullptr || std::ssize(owner->instances) < TasksIn(queue.parts);
  if (!lacks_some && (!freed || now - owner->progress_at < owner->patience)) return false;
  for (size_t part = 0; part < queue.parts.size(); ++part) {
    if (!CanReserve(queue, *queue.parts[part].shape, instance)) continue;
    if (!lacks_some) Move(*owner, part, instance, now);
    return lacks_some;
  }
  return false;
}

// Swaps the part's instance that is furthest from fitting for `to`.
void ReservedRoom::Move(Owner& owner, size_t part, const Instance& to, absl::Time now) {
  const Shape& shape = *owner.queue->parts[part].shape;
  const Instance& from =
      **std::ranges::max_element(owner.instances, {}, [&](const Instance* reserved) {
        const Site site = SiteFor(*owner.queue, *reserved);
        return std::tuple(entries_.at(reserved).part == part, !Fit(shape, site).empty(),
                          MissingFraction(shape, site));
      });
  const bool nearer = MissingFraction(shape, SiteFor(*owner.queue, to)) <
                      MissingFraction(shape, SiteFor(*owner.queue, from));
  if (!nearer && WillEmpty(from) && now - owner.progress_at < kPatienceWithJobs) return;
  owner.patience *= 2;
  Take(owner, part, to, now);
  Drop(owner, from);
}

void ReservedRoom::Take(Owner& owner, size_t part, const Instance& instance, absl::Time now) {
  if (const WaitQueue* former = OwnerOf(instance); former != owner.queue) {
    if (former != nullptr) Release(*former);
    // The owner may now start later, which lets more work backfill.
    if (owner.start_at) {
      for (const Instance* reserved : owner.instances) instance_relaxed.Emit(*reserved);
    }
    owner.instances.push_back(&instance);
    owner.progress_at = now;
  }
  entries_[&instance] = {&owner, part};
  owner.start_at.reset();
}

void ReservedRoom::Drop(Owner& owner, const Instance& instance) {
  std::erase(owner.instances, &instance);
  entries_.erase(&instance);
  owner.start_at.reset();
  instance_relaxed.Emit(instance);
}

void ReservedRoom::Release(const WaitQueue& queue) {
  const auto owner = std::ranges::find(owners_, &queue, &Owner::queue);
  if (owner == owners_.end()) return;
  for (const Instance* instance : owner->instances) {
    entries_.erase(instance);
    instance_relaxed.Emit(*instance);
  }
  WaitQueue& released = *owner->queue;
  owners_.erase(owner);
  queue_released.Emit(released);
}

void ReservedRoom::Save(store::v1::Cluster& record) const {
  record.clear_reserved_room();
  for (const Owner& owner : owners_) {
    store::v1::ReservedRoom& saved = *record.add_reserved_room();
    saved.set_queue(
        std::string(absl::StripSuffix(owner.queue->key(), KeySuffixForBars(owner.queue->parts))));
    for (const Instance* instance : owner.instances) {
      store::v1::ReservedRoom::Entry& entry = *saved.add_entries();
      entry.set_instance(instance->ordinal);
      entry.set_part(entries_.at(instance).part);
    }
    if (const std::optional<QueuePosition>& former = owner.former_position) {
      saved.mutable_former_position()->set_priority(-former->negated_priority);
      saved.mutable_former_position()->set_rank(former->rank);
      saved.mutable_former_position()->set_ordinal(former->ordinal);
    }
    saved.set_has_progress(owner.has_progress);
    saved.set_progress_at(absl::ToUnixMicros(owner.progress_at));
    saved.set_patience_seconds(absl::ToInt64Seconds(owner.patience));
  }
}

void ReservedRoom::Restore(WaitQueue& queue, const store::v1::ReservedRoom& saved) {
  if (Has(queue)) return;
  // A queue of single tasks reserves room only when scaling cannot serve it. That stands until
  // scaling has made a new plan.
  if (!queue.gang()) queue.scaled = false;
  Owner& owner =
      owners_.emplace_back(Owner{.queue = &queue,
                                 .frozen = true,
                                 .has_progress = saved.has_progress(),
                                 .progress_at = absl::FromUnixMicros(saved.progress_at()),
                                 .patience = absl::Seconds(saved.patience_seconds())});
  if (saved.has_former_position()) {
    const store::v1::ReservedRoom::Position& former = saved.former_position();
    owner.former_position = {-former.priority(), former.ordinal(), former.rank()};
  }
  for (const store::v1::ReservedRoom::Entry& entry : saved.entries()) {
    const auto found = cluster_.instances.find(entry.instance());
    if (found != cluster_.instances.end() && entry.part() < queue.parts.size() &&
        entries_.try_emplace(found->second, Entry{&owner, entry.part()}).second) {
      owner.instances.push_back(found->second);
    }
  }
  if (owner.instances.empty()) owners_.pop_back();
}

bool ReservedRoom::IsFrozen(const WaitQueue& queue) const {
  const auto owner = std::ranges::find(owners_, &queue, &Owner::queue);
  return owner != owners_.end() && owner->frozen;
}

void ReservedRoom::Unfreeze() {
  std::vector<const Instance*> thawed;
  for (Owner& owner : owners_) {
    if (!std::exchange(owner.frozen, false)) continue;
    thawed.insert(thawed.end(), owner.instances.begin(), owner.instances.end());
  }
  for (const Instance* instance : thawed) {
    OnInstanceChanged(*instance);
    // A queue that is ahead of the owner may have wanted the instance meanwhile.
    instance_relaxed.Emit(*instance);
  }
}

void ReservedRoom::OnFirstLeaving(const WaitQueue& queue, const InstanceId* placed_on) {
  const Owner* owner = Find(queue);
  if (owner == nullptr) return;
  if (placed_on != nullptr && (queue.gang() || owner->instances.front()->id == *placed_on)) {
    return Release(queue);
  }
  ResetPosition(queue);
}

void ReservedRoom::OnFirstFallingBack(const WaitQueue& queue) {
  Owner* owner = Find(queue);
  if (owner == nullptr || owner->former_position) return;
  const auto fits = [&](const Instance* reserved) {
    return Fit(*queue.parts[entries_.at(reserved).part].shape,
               {*reserved, reserved->usage, subnets_})
        .empty();
  };
  // A queue that still lacks an instance could deadlock with another if it kept its position.
  if (!owner->has_progress || std::ssize(owner->instances) < TasksIn(queue.parts) ||
      std::ranges::all_of(owner->instances, fits)) {
    return ResetPosition(queue);
  }
  owner->former_position = queue.position();
  if (owner->former_position->rank <= 0) owner->former_position->rank = INT64_MIN;
}

// The instances stay reserved, but for a later position, so more work may now use them.
void ReservedRoom::ResetPosition(const WaitQueue& queue) {
  Owner* owner = Find(queue);
  if (owner == nullptr) return;
  owner->former_position.reset();
  for (const Instance* instance : owner->instances) instance_relaxed.Emit(*instance);
}

void ReservedRoom::OnInstanceChanged(const Instance& instance) {
  WaitQueue* queue = OwnerOf(instance);
  if (queue == nullptr) return;
  OnTasksChanged(instance, /*freed=*/false, {});
  if (!instance.active) return Release(*queue);
  Reconsider(*queue, instance, /*freed=*/false, {});
}

void ReservedRoom::OnTasksChanged(const Instance& instance, bool freed, absl::Time now) {
  // A new task can rule a reserved instance out for its owner, by joining the owner's group there
  // or by taking the last address of its subnet anywhere. The owner is then made to reconsider it.
  for (const Owner& owner : owners_) {
    if (freed || owner.frozen) continue;
    const bool needs_address = !owner.queue->shape->subnets.empty();
    if (!needs_address && OwnerOf(instance) != owner.queue) continue;
    const Instance& reserved =
        OwnerOf(instance) == owner.queue ? instance : *owner.instances.front();
    const Shape& shape = *owner.queue->parts[entries_.at(&reserved).part].shape;
    if (!CanReserve(*owner.queue, shape, reserved)) instance_relaxed.Emit(reserved);
  }
  const auto entry = entries_.find(&instance);
  if (entry == entries_.end()) return;
  Owner& owner = *entry->second.owner;
  if (freed) owner.progress_at = now;
  owner.has_progress |= freed;
  entry->second.room_at.reset();
  // A cached start means that work has asked to backfill, and the answer may now be different.
  if (!std::exchange(owner.start_at, std::nullopt)) return;
  for (const Instance* reserved : owner.instances) instance_relaxed.Emit(*reserved);
}

}  // namespace berth
