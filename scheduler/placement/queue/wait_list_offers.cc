// The members of WaitList that offer new room to parked queues, and reserve room for them.

#include <algorithm>

#include "scheduler/placement/queue/wait_list.h"

namespace berth {
namespace {

using Answer = QueueIndex::Answer;

// One step wakes no more infeasible queues than this.
constexpr size_t kMaxWokenAtOnce = 200;
// Moving a queue from one stage to another costs about as much as this many checks.
constexpr size_t kChecksPerMove = 10;
// Weighing an instance for a reservation costs about as much as this many.
constexpr size_t kChecksPerCandidate = 2;

// A queue of several parts is a family by itself.
Answer Refusal(const WaitQueue& queue, Checks failed) {
  return queue.parts.size() > 1 || (failed - kOwnChecks).empty() ? Answer::kNo
                                                                 : Answer::kNotThisFamily;
}

}  // namespace

void WaitList::PutOffer(uint32_t ordinal, QueuePosition reached, bool freed) {
  const auto [entry, is_new] = offers_.try_emplace(ordinal, Offer{reached});
  Offer& offer = entry->second;
  if (!is_new) offer_order_.erase({offer.reached, ordinal});
  offer = {std::min(offer.reached, reached), offer.freed || freed};
  offer_order_.emplace(offer.reached, ordinal);
}

bool WaitList::WakeNext(absl::Time now) {
  if (!changed_.empty()) {
    const auto instance = cluster_.instances.find(changed_.extract(changed_.begin()).value());
    if (instance != cluster_.instances.end()) WakeInfeasible(*instance->second);
    return true;
  }

  const QueuePosition ready = NextReady() ? NextReady()->position() : QueuePosition::Back();
  if (!offer_order_.empty() && offer_order_.begin()->first < ready) {
    const uint32_t ordinal = offer_order_.extract(offer_order_.begin()).value().second;
    const Offer offer = offers_.extract(ordinal).mapped();
    const auto instance = cluster_.instances.find(ordinal);
    if (instance != cluster_.instances.end()) ContinueOffer(*instance->second, offer, now);
    return true;
  }
  const auto subnet = std::find_if(subnet_offers_.begin(), subnet_offers_.end(),
                                   [&](const auto& entry) { return entry.second < ready; });
  if (subnet == subnet_offers_.end()) return false;
  const auto offer = subnet_offers_.extract(subnet);
  ContinueOffer(offer.key(), offer.mapped());
  return true;
}

void WaitList::WakeInfeasible(const Instance& instance) {
  const Site site{instance, instance.usage, subnets_};
  std::vector<Queue*> woken;
  const auto collect = [&](Queue& queue, Resources& /*room*/) {
    Checks failed;
    for (const RequestPart& part : queue.parts) {
      failed = PermanentFailures(*part.shape, site, Fit(*part.shape, site));
      if (failed.empty()) break;
    }
    if (!failed.empty()) return Refusal(queue, failed);
    woken.push_back(&queue);
    return woken.size() < kMaxWokenAtOnce ? Answer::kNo : Answer::kYes;
  };
  if (infeasible_.First(QueuePosition::Front(), QueuePosition::Back(), instance.capacity, collect))
    changed_.insert(instance.ordinal);
  for (Queue* queue : woken) Move(*queue, Queue::kReady);
  checks_ += kChecksPerMove * woken.size();
}

// The offer goes on to the first queue that fits on the instance or can reserve it. The queues that
// it passes on the way, and that have room reserved elsewhere, may move their reservation here.
void WaitList::ContinueOffer(const Instance& instance, Offer offer, absl::Time now) {
  Queue* fitting = FirstThatFits(instance, offer.reached, now);
  QueuePosition reached = fitting ? fitting->position() : QueuePosition::Back();
  Queue* reserving = FirstToReserve(instance, offer.reached, reached);
  if (reserving != nullptr) reached = reserving->position();
  if (reached != QueuePosition::Back()) PutOffer(instance.ordinal, reached, offer.freed);

  std::vector<Queue*> passed = reserved_room_.Owners();
  std::erase_if(passed, [&](const Queue* queue) {
    return queue->stage != Queue::kParked || queue->position() <= offer.reached ||
           queue->position() >= reached;
  });
  std::ranges::sort(passed, {}, &Queue::position);
  if (reserving != nullptr) passed.push_back(reserving);
  for (Queue* queue : passed) {
    if (!reserved_room_.Reconsider(*queue, instance, offer.freed, now)) continue;
    // A queue that has scanned the fleet in vain need not scan it again to find this instance.
    if (queue == reserving && !queue->gang() && reserved_room_.IsNearFront(reached)) {
      unreserved_.Erase(*queue);
      reserved_room_.ReserveOn(*queue, instance, now);
    } else {
      MarkForReserving(*queue);
    }
  }
  checks_ += passed.size();
  if (reserving == nullptr && fitting != nullptr) Move(*fitting, Queue::kReady);
}

// An address is of use on any instance, so a queue is woken if some instance may have room for it.
void WaitList::ContinueOffer(const std::string& subnet, QueuePosition reached) {
  const Subnet* found = subnets_.Find(subnet);
  if (found == nullptr || found->addresses.free() == 0) return;
  Queue* queue = parked_.First(
      reached, QueuePosition::Back(), selector_.MostRoom(), [&](Queue& each, Resources& /*room*/) {
        return std::ranges::count(each.shape->subnets, subnet) > 0 ? Answer::kYes
                                                                   : Answer::kNotThisFamily;
      });
  if (queue == nullptr) return;
  subnet_offers_[subnet] = queue->position();
  Move(*queue, Queue::kReady);
}

WaitQueue* WaitList::FirstThatFits(const Instance& instance, QueuePosition after, absl::Time now) {
  // The owner of the instance may be behind queues of its family that its room keeps out.
  Queue* owner = reserved_room_.OwnerOf(instance);
  const bool owner_fits = owner != nullptr && owner->stage == Queue::kParked &&
                          owner->position() > after && Fits(*owner, instance, now);
  const auto test = [&](Queue& queue, Resources& room) {
    if (queue.parts.size() > 1) return Fits(queue, instance, now) ? Answer::kYes : Answer::kNo;
    const Site site{instance, instance.usage, subnets_,
                    reserved_room_.ReservedFor(instance, queue.position(), queue.EndsBy(now))};
    const Checks failed = Fit(*queue.shape, site);
    if (failed.empty()) return Answer::kYes;
    room.LowerTo(UnreservedRoom(site));
    return Refusal(queue, failed);
  };
  Queue* first = parked_.First(after, owner_fits ? owner->position() : QueuePosition::Back(),
                               RoomAt({instance, instance.usage, subnets_}), test);
  return first == nullptr && owner_fits ? owner : first;
}

WaitQueue* WaitList::FirstToReserve(const Instance& instance, QueuePosition after,
                                    QueuePosition before) {
  if (const Queue* owner = reserved_room_.OwnerOf(instance))
    before = std::min(before, owner->position());
  return unreserved_.First(after, before, instance.capacity, [&](Queue& queue, Resources& room) {
    for (const RequestPart& part : queue.parts) {
      if (reserved_room_.CanReserve(queue, *part.shape, instance)) return Answer::kYes;
    }
    room.LowerTo(MostToCollect(queue, instance));
    return Refusal(queue,
                   IncurableFailures(queue, *queue.shape, {instance, instance.usage, subnets_}));
  });
}

bool WaitList::Fits(const Queue& queue, const Instance& instance, absl::Time now) const {
  const Site site{instance, instance.usage, subnets_,
                  reserved_room_.ReservedFor(instance, queue.position(), queue.EndsBy(now))};
  return std::ranges::any_of(
      queue.parts, [&](const RequestPart& part) { return Fit(*part.shape, site).empty(); });
}

// A gang counts only the instances that take work. Otherwise the room reserved for it would stand
// idle while an instance that it needs is away.
bool WaitList::IsInfeasible(const Queue& queue) {
  const auto could_take = [&](const Shape& shape, const Instance& instance) {
    return FitsWhenEmpty(shape, {instance, instance.usage, subnets_});
  };
  if (!queue.gang()) {
    // One instance usually settles it, and asking that one needs no census.
    if (cluster_.instances.empty()) return true;
    if (could_take(*queue.shape, *cluster_.instances.begin()->second)) return false;
    const std::vector<Census::Group> groups = census_.GroupsFor(*queue.shape);
    checks_ += kChecksPerCandidate * groups.size();
    return std::ranges::none_of(
        groups, [&](const Census::Group& group) { return could_take(*queue.shape, *group.first); });
  }
  const auto usable = [&](const Shape& shape, const Instance& instance) {
    return TakesWork(instance) && could_take(shape, instance) ? InstanceCost(std::in_place)
                                                              : std::nullopt;
  };
  checks_ += kChecksPerCandidate * cluster_.instances.size();
  return !queue.scaled && PlaceGang(cluster_, queue.parts, usable).placed < TasksIn(queue.parts);
}

// Spares a scan to each of many queues that lack the same thing, such as an address.
bool WaitList::MayReserveAnywhere(const Queue& queue) {
  if (queue.gang() || queue.shape->barred != nullptr) return true;
  const Shape& shape = *queue.shape;
  const std::vector<Census::Group> groups = census_.GroupsFor(shape);
  checks_ += kChecksPerCandidate * groups.size();
  return std::ranges::any_of(groups, [&](const Census::Group& group) {
    const Instance& instance = *group.first;
    return MostToCollect(queue, instance).Covers(shape.reservation.resources) &&
           IncurableFailures(queue, shape, {instance, instance.usage, subnets_}).empty();
  });
}

bool WaitList::HasRoomToReserve() const {
  return !to_reserve_.empty() && (reserved_room_.IsNearFront(to_reserve_.begin()->first) ||
                                  reserved_room_.Has(*to_reserve_.begin()->second));
}

bool WaitList::ReserveNext(absl::Time now) {
  if (!HasRoomToReserve()) return false;
  Queue& queue = *to_reserve_.begin()->second;
  // An offer that has yet to reach the queue may wake it.
  if (!offer_order_.empty() && offer_order_.begin()->first < queue.position()) return false;

  if (reserved_room_.IsFrozen(queue)) {
    to_reserve_.erase(queue.position());
    return true;
  }
  if (IsInfeasible(queue)) {
    Move(queue, Queue::kInfeasible);
    reserved_room_.Release(queue);
    return true;
  }
  if (MayReserveAnywhere(queue)) {
    reserved_room_.Reserve(queue, now);
    checks_ += kChecksPerCandidate * cluster_.instances.size();
  } else {
    reserved_room_.Release(queue);
  }
  to_reserve_.erase(queue.position());
  if (!reserved_room_.Has(queue)) unreserved_.Insert(queue);
  return true;
}

}  // namespace berth
