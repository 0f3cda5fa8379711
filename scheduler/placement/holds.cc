#include "scheduler/placement/holds.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"

namespace berth {
namespace {

// These are the failures that reserving room on an instance can cure.
constexpr Checks kCuredByHolding{Check::kGpu, Check::kCpu, Check::kMemory, Check::kEni,
                                 Check::kPort};

// Jobs and tasks with time limits are sure to end, so room beside them stays reserved for longer.
constexpr absl::Duration kPatienceWithJobs = absl::Hours(1);

bool WillEmpty(const Instance& instance) {
  return std::ranges::all_of(instance.tasks, [](const auto& entry) {
    const Launch& launch = *entry.second->launch;
    return launch.daemon() || launch.record.shape().any_provider() ||
           launch.record.max_run_seconds() > 0;
  });
}

}  // namespace

const Task* Holds::HeldFor(const Instance& instance, Turn turn, absl::Time ends_by) const {
  if (holds_.empty()) return nullptr;
  const auto hold = holds_.find(&instance);
  if (hold == holds_.end()) return nullptr;
  Holder& holder = *hold->second.holder;
  if (turn <= holder.turn() || turn == holder.queue->turn()) return nullptr;
  if (ends_by != absl::InfiniteFuture() && ends_by <= StartOf(holder)) return nullptr;
  return &holder.queue->first(hold->second.part);
}

absl::Time Holds::StartOf(Holder& holder) const {
  if (holder.start_at) return *holder.start_at;
  holder.start_at = absl::InfinitePast();
  for (const Instance* instance : holder.instances) {
    Hold& hold = holds_.at(instance);
    if (!hold.room_at) {
      hold.room_at = RoomExpectedAt(*holder.queue->parts[hold.part].shape,
                                    {*instance, instance->usage, subnets_});
    }
    holder.start_at = std::max(*holder.start_at, *hold.room_at);
  }
  return *holder.start_at;
}

WaitQueue* Holds::HolderOf(const Instance& instance) const {
  const auto hold = holds_.find(&instance);
  return hold == holds_.end() ? nullptr : hold->second.holder->queue;
}

bool Holds::Has(const WaitQueue& queue) const {
  return std::ranges::count(holders_, &queue, &Holder::queue) > 0;
}

std::vector<WaitQueue*> Holds::Gangs() const {
  std::vector<WaitQueue*> gangs;
  for (const Holder& holder : holders_) {
    if (holder.queue->gang()) gangs.push_back(holder.queue);
  }
  return gangs;
}

Holds::Holder* Holds::Find(const WaitQueue& queue) {
  const auto found = std::ranges::find(holders_, &queue, &Holder::queue);
  return found == holders_.end() ? nullptr : &*found;
}

const Holds::Holder& Holds::LastHolder() const {
  return *std::ranges::max_element(holders_, {}, &Holder::turn);
}

bool Holds::HasRoomFor(Turn turn) const {
  return holders_.size() < kMaxHolders || turn <= LastHolder().turn();
}

Site Holds::SiteFor(const WaitQueue& queue, const Instance& instance) const {
  return {instance, instance.usage, subnets_, HeldFor(instance, queue.turn())};
}

bool Holds::CanHold(const WaitQueue& queue, const Shape& shape, const Instance& instance) const {
  // Scaling will serve a single task elsewhere. A gang needs its first machines reserved while the
  // rest are launched.
  if (queue.scaled && !queue.gang()) return false;
  const Site site = SiteFor(queue, instance);
  if (site.held_for != nullptr) return false;
  const Checks failed = Fit(shape, site);
  const Checks incurable =
      failed - kCuredByHolding - (queue.gang() ? Checks{Check::kDistinctInstance} : Checks());
  return incurable.empty() && LastingFailures(shape, site, failed).empty();
}

void Holds::Seek(WaitQueue& queue, absl::Time now) {
  const Seating seating =
      Seat(cluster_, queue.parts, [&](const Shape& shape, const Instance& instance) -> SeatCost {
        if (!CanHold(queue, shape, instance)) return std::nullopt;
        const Site site = SiteFor(queue, instance);
        const bool fits = queue.gang() && Fit(shape, site).empty();
        return {{fits ? 0.0 : 1.0, HolderOf(instance) == &queue ? 0.0 : 1.0,
                 MissingFraction(shape, site)}};
      });
  if (seating.seated == 0) return Release(queue);
  Holder* holder = Find(queue);
  if (holder == nullptr) holder = &holders_.emplace_back(Holder{&queue});
  absl::flat_hash_set<const Instance*> seats;
  for (size_t part = 0; part < seating.instances.size(); ++part) {
    for (const Instance* instance : seating.instances[part]) {
      seats.insert(instance);
      Take(*holder, part, *instance, now);
    }
  }
  for (const Instance* instance : std::vector(holder->instances)) {
    if (!seats.contains(instance)) Drop(*holder, *instance);
  }
  if (holders_.size() > kMaxHolders) Release(*LastHolder().queue);
}

void Holds::Keep(WaitQueue& queue, const Instance& instance, absl::Time now) {
  Take(holders_.emplace_back(Holder{&queue}), 0, instance, now);
  if (holders_.size() > kMaxHolders) Release(*LastHolder().queue);
}

bool Holds::Reconsider(WaitQueue& queue, const Instance& instance, absl::Time now) {
  if (HolderOf(instance) == &queue) {
    if (!CanHold(queue, *queue.parts[holds_.at(&instance).part].shape, instance)) Release(queue);
    return false;
  }
  Holder* holder = Find(queue);
  const bool lacks_some = holder == nullptr || std::ssize(holder->instances) < TasksIn(queue.parts);
  if (!lacks_some && now - holder->progress_at < holder->patience) return false;
  for (size_t part = 0; part < queue.parts.size(); ++part) {
    if (!CanHold(queue, *queue.parts[part].shape, instance)) continue;
    if (!lacks_some) Move(*holder, part, instance, now);
    return lacks_some;
  }
  return false;
}

// Swaps the part's instance that is furthest from fitting for `to`.
void Holds::Move(Holder& holder, size_t part, const Instance& to, absl::Time now) {
  const Shape& shape = *holder.queue->parts[part].shape;
  const Instance& from =
      **std::ranges::max_element(holder.instances, {}, [&](const Instance* held) {
        const Site site = SiteFor(*holder.queue, *held);
        return std::tuple(holds_.at(held).part == part, !Fit(shape, site).empty(),
                          MissingFraction(shape, site));
      });
  const bool nearer = MissingFraction(shape, SiteFor(*holder.queue, to)) <
                      MissingFraction(shape, SiteFor(*holder.queue, from));
  if (!nearer && WillEmpty(from) && now - holder.progress_at < kPatienceWithJobs) return;
  holder.patience *= 2;
  Take(holder, part, to, now);
  Drop(holder, from);
}

void Holds::Take(Holder& holder, size_t part, const Instance& instance, absl::Time now) {
  if (const WaitQueue* former = HolderOf(instance); former != holder.queue) {
    if (former != nullptr) Release(*former);
    // The owner may now start later, which lets more work backfill.
    if (holder.start_at) {
      for (const Instance* held : holder.instances) on_eased(*held);
    }
    holder.instances.push_back(&instance);
    holder.progress_at = now;
  }
  holds_[&instance] = {&holder, part};
  holder.start_at.reset();
}

void Holds::Drop(Holder& holder, const Instance& instance) {
  std::erase(holder.instances, &instance);
  holds_.erase(&instance);
  holder.start_at.reset();
  on_eased(instance);
}

void Holds::Release(const WaitQueue& queue) {
  const auto holder = std::ranges::find(holders_, &queue, &Holder::queue);
  if (holder == holders_.end()) return;
  for (const Instance* instance : holder->instances) {
    holds_.erase(instance);
    on_eased(*instance);
  }
  WaitQueue& released = *holder->queue;
  holders_.erase(holder);
  on_released(released);
}

void Holds::OnFirstLeaving(const WaitQueue& queue, const InstanceId* placed_on) {
  const Holder* holder = Find(queue);
  if (holder == nullptr) return;
  if (placed_on != nullptr && (queue.gang() || holder->instances.front()->id == *placed_on)) {
    return Release(queue);
  }
  Demote(queue);
}

void Holds::OnFirstFallingBack(const WaitQueue& queue) {
  Holder* holder = Find(queue);
  if (holder == nullptr || holder->former_turn) return;
  const auto fits = [&](const Instance* held) {
    return Fit(*queue.parts[holds_.at(held).part].shape, {*held, held->usage, subnets_}).empty();
  };
  // A queue that still lacks an instance could deadlock with another if it kept its position.
  if (!holder->collecting || std::ssize(holder->instances) < TasksIn(queue.parts) ||
      std::ranges::all_of(holder->instances, fits)) {
    return Demote(queue);
  }
  holder->former_turn = queue.turn();
  if (holder->former_turn->rank <= 0) holder->former_turn->rank = INT64_MIN;
}

// The instances stay reserved, but for a later position, so more work may now use them.
void Holds::Demote(const WaitQueue& queue) {
  Holder* holder = Find(queue);
  if (holder == nullptr) return;
  holder->former_turn.reset();
  for (const Instance* instance : holder->instances) on_eased(*instance);
}

void Holds::OnInstanceChanged(const Instance& instance) {
  WaitQueue* queue = HolderOf(instance);
  if (queue == nullptr) return;
  OnTasksChanged(instance, /*freed=*/false, {});
  if (!instance.active) return Release(*queue);
  Reconsider(*queue, instance, {});
}

void Holds::OnTasksChanged(const Instance& instance, bool freed, absl::Time now) {
  const auto hold = holds_.find(&instance);
  if (hold == holds_.end()) return;
  Holder& holder = *hold->second.holder;
  if (freed) holder.progress_at = now;
  holder.collecting |= freed;
  hold->second.room_at.reset();
  // A cached start means that work has asked to backfill, and the answer may now be different.
  if (!std::exchange(holder.start_at, std::nullopt)) return;
  for (const Instance* held : holder.instances) on_eased(*held);
}

}  // namespace berth
