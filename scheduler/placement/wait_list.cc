#include "scheduler/placement/wait_list.h"

#include <algorithm>
#include <utility>

namespace berth {

WaitList::WaitList(const Cluster& cluster, const Subnets& subnets)
    : cluster_(cluster), subnets_(subnets) {
  holds_.on_eased = [this](const Instance& instance) { gained_.insert(instance.ordinal); };
  holds_.on_released = [this](Queue& queue) { Seek(queue); };
}

void WaitList::Add(const Task& task, std::shared_ptr<const Shape> shape) {
  std::unique_ptr<Queue>& queue = queues_[task.launch->shape_key];
  const Turn turn = Turn::Of(task);
  if (queue == nullptr) {
    queues_reading_tasks_ += shape->ReadsTasks() ? 1 : 0;
    queue = std::make_unique<Queue>(
        Queue{.shape = shape, .parts = {{shape}}, .scaled = task.launch->scales()});
  } else if (queue->turn() < turn) {
    queue->tasks.emplace_hint(queue->tasks.end(), turn, &task);
    return;
  } else {
    Leave(*queue);
  }
  // A new first task may be ahead of the queue whose reserved room stopped the old one.
  queue->tasks.emplace(turn, &task);
  queue->stage = Queue::kReady;
  Enter(*queue);
}

void WaitList::Remove(const Task& task, const Launch& launch) {
  const auto entry = queues_.find(launch.shape_key);
  Queue& queue = *entry->second;
  const Turn turn = Turn::Of(task);
  if (turn != queue.turn()) {
    queue.tasks.erase(turn);
    return;
  }
  holds_.OnFirstLeaving(queue, task.placement ? &task.placement->instance : nullptr);
  if (queue.tasks.size() == 1) holds_.Release(queue);
  Leave(queue);
  queue.tasks.erase(turn);
  if (!queue.empty()) {
    Enter(queue);
    return;
  }
  queues_reading_tasks_ -= queue.shape->ReadsTasks() ? 1 : 0;
  queues_.erase(entry);
}

void WaitList::Post(const Bid& bid) {
  std::unique_ptr<Queue>& queue = bid_queues_[bid.key];
  if (queue == nullptr) {
    queue = std::make_unique<Queue>(Queue{.shape = bid.parts.front().shape, .parts = bid.parts});
  } else if (queue->turn() < bid.turn) {
    queue->bids.emplace(bid.turn, &bid);
    return;
  } else {
    Leave(*queue);
  }
  queue->bids.emplace(bid.turn, &bid);
  queue->stage = Queue::kReady;
  Enter(*queue);
}

void WaitList::Requeue(Bid& bid, Turn turn) {
  Queue& queue = QueueOf(bid);
  const Turn before = queue.turn();
  if (bid.turn == before && turn > before) {
    turn.ordinal == before.ordinal ? holds_.OnFirstFallingBack(queue) : holds_.Demote(queue);
  }
  Leave(queue);
  queue.bids.erase(std::exchange(bid.turn, turn));
  queue.bids.emplace(turn, &bid);
  if (queue.turn() < before && queue.stage == Queue::kParked) queue.stage = Queue::kReady;
  Enter(queue);
}

void WaitList::Withdraw(const Bid& bid) {
  Queue& queue = QueueOf(bid);
  if (bid.turn != queue.turn()) {
    queue.bids.erase(bid.turn);
    return;
  }
  queue.bids.size() == 1 ? holds_.Release(queue) : holds_.Demote(queue);
  Leave(queue);
  queue.bids.erase(bid.turn);
  if (queue.empty()) {
    bid_queues_.erase(bid.key);
  } else {
    Enter(queue);
  }
}

void WaitList::Award(Queue& queue, std::vector<Placement> placements) {
  holds_.OnFirstLeaving(queue, &placements.front().instance);
  // Accepting can destroy the request and its queue.
  const std::string key = queue.first_bid()->key;
  const auto accept = queue.first_bid()->accept;
  accept(std::move(placements));
  if (const auto left = bid_queues_.find(key); left != bid_queues_.end())
    holds_.Demote(*left->second);
}

void WaitList::SetScaled(Queue& queue, bool scaled) {
  if (std::exchange(queue.scaled, scaled) == scaled) return;
  if (!queue.gang()) holds_.Release(queue);
  Move(queue, queue.gang() ? Queue::kReady : queue.stage);
}

void WaitList::Enter(Queue& queue) {
  lines_[queue.stage].emplace(queue.turn(), &queue);
  // An instance that has woken a gang may be better than one that the gang has reserved.
  if (queue.gang() || !holds_.Has(queue)) Seek(queue);
}

void WaitList::Leave(Queue& queue) {
  lines_[queue.stage].erase(queue.turn());
  seeking_.erase(queue.turn());
}

void WaitList::Move(Queue& queue, Queue::Stage stage) {
  Leave(queue);
  queue.stage = stage;
  Enter(queue);
}

void WaitList::Seek(Queue& queue) {
  if (queue.stage == Queue::kParked && (queue.gang() || !queue.scaled)) {
    seeking_.emplace(queue.turn(), &queue);
  }
}

void WaitList::OnInstanceChanged(const Instance& instance) {
  holds_.OnInstanceChanged(instance);
  if (!lines_[Queue::kParked].empty()) gained_.insert(instance.ordinal);
  if (!lines_[Queue::kShelved].empty()) changed_.insert(instance.ordinal);
  // A gang that can no longer be placed must release its other instances.
  if (instance.active && TakesWork(instance)) return;
  for (WaitQueue* gang : holds_.Gangs()) Seek(*gang);
}

void WaitList::OnTasksChanged(const Instance& instance, bool freed, absl::Time now) {
  holds_.OnTasksChanged(instance, freed, now);
  if (!lines_[Queue::kParked].empty() && (freed || queues_reading_tasks_ > 0)) {
    gained_.insert(instance.ordinal);
  }
}

void WaitList::OnAddressFreed() {
  for (const auto& [turn, queue] : Line(lines_[Queue::kParked])) {
    if (!queue->shape->subnets.empty()) Move(*queue, Queue::kReady);
  }
}

size_t WaitList::WakeNext(absl::Time now) {
  const Queue::Stage stage = changed_.empty() ? Queue::kParked : Queue::kShelved;
  absl::btree_set<uint32_t>& news = stage == Queue::kParked ? gained_ : changed_;
  const auto found = cluster_.instances.find(news.extract(news.begin()).value());
  if (found == cluster_.instances.end()) return 0;
  const Instance& instance = *found->second;
  const size_t checked = lines_[stage].size();
  std::vector<Queue*> woken;
  for (const auto& [turn, queue] : lines_[stage]) {
    if (Wakes(*queue, instance, now)) {
      woken.push_back(queue);
    } else if (stage == Queue::kParked && holds_.Reconsider(*queue, instance, now)) {
      // A queue that has scanned the fleet in vain need not scan it again to find this instance.
      const bool scanned = !queue->gang() && !seeking_.contains(turn) && holds_.HasRoomFor(turn);
      scanned ? holds_.Keep(*queue, instance, now) : Seek(*queue);
    }
  }
  for (Queue* queue : woken) Move(*queue, Queue::kReady);
  return checked;
}

bool WaitList::Wakes(const Queue& queue, const Instance& instance, absl::Time now) const {
  return std::ranges::any_of(queue.parts, [&](const Part& part) {
    if (queue.stage == Queue::kShelved) return CouldEverTake(*part.shape, instance);
    const Task* held_for = holds_.HeldFor(instance, queue.turn(), queue.EndsBy(now));
    return Fit(*part.shape, {instance, instance.usage, subnets_, held_for}).empty();
  });
}

bool WaitList::CouldEverTake(const Shape& shape, const Instance& instance) const {
  return FitsWhenEmpty(shape, {instance, instance.usage, subnets_});
}

// A gang counts only the instances that take work. Otherwise the room reserved for it would stand
// idle while an instance that it needs is away.
bool WaitList::IsHopeless(const Queue& queue) const {
  if (!queue.gang()) {
    return std::ranges::none_of(cluster_.instances, [&](const auto& entry) {
      return CouldEverTake(*queue.shape, *entry.second);
    });
  }
  const auto usable = [&](const Shape& shape, const Instance& instance) {
    return TakesWork(instance) && CouldEverTake(shape, instance) ? SeatCost(std::in_place)
                                                                 : std::nullopt;
  };
  return !queue.scaled && Seat(cluster_, queue.parts, usable).seated < TasksIn(queue.parts);
}

bool WaitList::HoldToTake() const {
  return !seeking_.empty() &&
         (holds_.HasRoomFor(seeking_.begin()->first) || holds_.Has(*seeking_.begin()->second));
}

bool WaitList::TakeNextHold(absl::Time now) {
  if (!HoldToTake()) return false;
  Queue& queue = *seeking_.begin()->second;
  if (IsHopeless(queue)) {
    Move(queue, Queue::kShelved);
    holds_.Release(queue);
  } else {
    holds_.Seek(queue, now);
    seeking_.erase(queue.turn());
  }
  return true;
}

}  // namespace berth
