#include "scheduler/placement/queue/wait_list.h"

#include <algorithm>
#include <utility>

#include "scheduler/placement/queue/services_first.h"

namespace berth {

WaitList::WaitList(const Cluster& cluster, const Subnets& subnets)
    : cluster_(cluster), subnets_(subnets) {
  reserved_room_.instance_relaxed.Connect(
      [this](const Instance& instance) { gained_room_.insert(instance.ordinal); });
  reserved_room_.queue_released.Connect([this](Queue& queue) { MarkForReserving(queue); });
}

void WaitList::Add(const Task& task, std::shared_ptr<const Shape> shape) {
  std::unique_ptr<Queue>& queue = queues_[task.task_template->shape_key];
  const QueuePosition position = PositionOf(task);
  if (queue == nullptr) {
    queues_reading_tasks_ += shape->ReadsTasks() ? 1 : 0;
    queue = std::make_unique<Queue>(
        Queue{.shape = shape, .parts = {{shape}}, .scaled = task.task_template->scales()});
  } else if (queue->position() < position) {
    queue->tasks.emplace_hint(queue->tasks.end(), position, &task);
    return;
  } else {
    Leave(*queue);
  }
  // A new first task may be ahead of the queue whose reserved room stopped the old one.
  queue->tasks.emplace(position, &task);
  queue->stage = Queue::kReady;
  Enter(*queue);
}

void WaitList::Remove(const Task& task, const TaskTemplate& task_template) {
  const auto entry = queues_.find(task_template.shape_key);
  Queue& queue = *entry->second;
  const QueuePosition position = PositionOf(task);
  if (position != queue.position()) {
    queue.tasks.erase(position);
    return;
  }
  reserved_room_.OnFirstLeaving(queue, task.placement ? &task.placement->instance : nullptr);
  if (queue.tasks.size() == 1) reserved_room_.Release(queue);
  Leave(queue);
  queue.tasks.erase(position);
  if (!queue.empty()) {
    Enter(queue);
    return;
  }
  queues_reading_tasks_ -= queue.shape->ReadsTasks() ? 1 : 0;
  queues_.erase(entry);
}

void WaitList::AddRequest(const PlacementRequest& request) {
  std::unique_ptr<Queue>& queue = request_queues_[request.key];
  if (queue == nullptr) {
    queue = std::make_unique<Queue>(
        Queue{.shape = request.parts.front().shape, .parts = request.parts});
  } else if (queue->position() < request.position) {
    queue->requests.emplace(request.position, &request);
    return;
  } else {
    Leave(*queue);
  }
  queue->requests.emplace(request.position, &request);
  queue->stage = Queue::kReady;
  Enter(*queue);
}

void WaitList::Requeue(PlacementRequest& request, QueuePosition position) {
  Queue& queue = QueueOf(request);
  const QueuePosition before = queue.position();
  if (request.position == before && position > before) {
    position.ordinal == before.ordinal ? reserved_room_.OnFirstFallingBack(queue)
                                       : reserved_room_.ResetPosition(queue);
  }
  Leave(queue);
  queue.requests.erase(std::exchange(request.position, position));
  queue.requests.emplace(position, &request);
  if (queue.position() < before && queue.stage == Queue::kParked) queue.stage = Queue::kReady;
  Enter(queue);
}

void WaitList::RemoveRequest(const PlacementRequest& request) {
  Queue& queue = QueueOf(request);
  if (request.position != queue.position()) {
    queue.requests.erase(request.position);
    return;
  }
  queue.requests.size() == 1 ? reserved_room_.Release(queue) : reserved_room_.ResetPosition(queue);
  Leave(queue);
  queue.requests.erase(request.position);
  if (queue.empty()) {
    request_queues_.erase(request.key);
  } else {
    Enter(queue);
  }
}

void WaitList::Fulfill(Queue& queue, std::vector<Placement> placements) {
  reserved_room_.OnFirstLeaving(queue, &placements.front().instance);
  // Accepting can destroy the request and its queue.
  const std::string key = queue.first_request()->key;
  const auto accept = queue.first_request()->accept;
  accept(std::move(placements));
  if (const auto left = request_queues_.find(key); left != request_queues_.end())
    reserved_room_.ResetPosition(*left->second);
}

void WaitList::SetScaled(Queue& queue, bool scaled) {
  if (std::exchange(queue.scaled, scaled) == scaled) return;
  // After a restart, scaling takes a while to find out again what it cannot serve.
  if (!queue.gang() && !reserved_room_.IsFrozen(queue)) reserved_room_.Release(queue);
  Move(queue, queue.gang() ? Queue::kReady : queue.stage);
}

void WaitList::Enter(Queue& queue) {
  lines_[queue.stage].emplace(queue.position(), &queue);
  // An instance that has woken a gang may be better than one that the gang has reserved.
  if (queue.gang() || !reserved_room_.Has(queue)) MarkForReserving(queue);
}

void WaitList::Leave(Queue& queue) {
  lines_[queue.stage].erase(queue.position());
  to_reserve_.erase(queue.position());
}

void WaitList::Move(Queue& queue, Queue::Stage stage) {
  Leave(queue);
  queue.stage = stage;
  Enter(queue);
}

void WaitList::MarkForReserving(Queue& queue) {
  if (queue.stage == Queue::kParked && (queue.gang() || !queue.scaled)) {
    to_reserve_.emplace(queue.position(), &queue);
  }
}

void WaitList::OnInstanceChanged(const Instance& instance) {
  reserved_room_.OnInstanceChanged(instance);
  if (!lines_[Queue::kParked].empty()) gained_room_.insert(instance.ordinal);
  if (!lines_[Queue::kInfeasible].empty()) changed_.insert(instance.ordinal);
  // A gang that can no longer be placed must release its other instances.
  if (instance.active && TakesWork(instance)) return;
  for (WaitQueue* gang : reserved_room_.Gangs()) MarkForReserving(*gang);
}

void WaitList::OnTasksChanged(const Instance& instance, bool freed, absl::Time now) {
  reserved_room_.OnTasksChanged(instance, freed, now);
  // An instance on trial takes work again once its trial task has gone, so a gang may count it.
  if (freed && instance.set_aside && !lines_[Queue::kInfeasible].empty())
    changed_.insert(instance.ordinal);
  if (!lines_[Queue::kParked].empty() && (freed || queues_reading_tasks_ > 0)) {
    gained_room_.insert(instance.ordinal);
    if (freed) freed_.insert(instance.ordinal);
  }
}

void WaitList::OnAddressFreed() {
  for (const auto& [position, queue] : Line(lines_[Queue::kParked])) {
    if (!queue->shape->subnets.empty()) Move(*queue, Queue::kReady);
  }
}

void WaitList::RestoreReservedRoom() {
  for (const store::v1::ReservedRoom& saved : cluster_.record.reserved_room()) {
    for (const auto* queues : {&queues_, &request_queues_}) {
      const auto found = queues->find(saved.queue());
      if (found != queues->end()) reserved_room_.Restore(*found->second, saved);
    }
  }
}

void WaitList::UnfreezeReservedRoom() {
  reserved_room_.Unfreeze();
  for (WaitQueue* gang : reserved_room_.Gangs()) MarkForReserving(*gang);
}

size_t WaitList::WakeNext(absl::Time now) {
  const Queue::Stage stage = changed_.empty() ? Queue::kParked : Queue::kInfeasible;
  absl::btree_set<uint32_t>& to_check = stage == Queue::kParked ? gained_room_ : changed_;
  const uint32_t ordinal = to_check.extract(to_check.begin()).value();
  const bool freed = stage == Queue::kParked && freed_.erase(ordinal) > 0;
  const auto found = cluster_.instances.find(ordinal);
  if (found == cluster_.instances.end()) return 0;
  const Instance& instance = *found->second;
  const size_t checked = lines_[stage].size();
  std::vector<Queue*> woken;
  for (const auto& [position, queue] : lines_[stage]) {
    if (Wakes(*queue, instance, now)) {
      woken.push_back(queue);
    } else if (stage == Queue::kParked && reserved_room_.Reconsider(*queue, instance, freed, now)) {
      // A queue that has scanned the fleet in vain need not scan it again to find this instance.
      const bool scanned =
          !queue->gang() && !to_reserve_.contains(position) && reserved_room_.IsNearFront(position);
      scanned ? reserved_room_.ReserveOn(*queue, instance, now) : MarkForReserving(*queue);
    }
  }
  for (Queue* queue : woken) Move(*queue, Queue::kReady);
  return checked;
}

bool WaitList::Wakes(const Queue& queue, const Instance& instance, absl::Time now) const {
  return std::ranges::any_of(queue.parts, [&](const RequestPart& part) {
    if (queue.stage == Queue::kInfeasible) return CouldEverTake(*part.shape, instance);
    const Task* reserved_for =
        reserved_room_.ReservedFor(instance, queue.position(), queue.EndsBy(now));
    return Fit(*part.shape, {instance, instance.usage, subnets_, reserved_for}).empty();
  });
}

bool WaitList::CouldEverTake(const Shape& shape, const Instance& instance) const {
  return FitsWhenEmpty(shape, {instance, instance.usage, subnets_});
}

// A gang counts only the instances that take work. Otherwise the room reserved for it would stand
// idle while an instance that it needs is away.
bool WaitList::IsInfeasible(const Queue& queue) const {
  if (!queue.gang()) {
    return std::ranges::none_of(cluster_.instances, [&](const auto& entry) {
      return CouldEverTake(*queue.shape, *entry.second);
    });
  }
  const auto usable = [&](const Shape& shape, const Instance& instance) {
    return TakesWork(instance) && CouldEverTake(shape, instance) ? InstanceCost(std::in_place)
                                                                 : std::nullopt;
  };
  return !queue.scaled && PlaceGang(cluster_, queue.parts, usable).placed < TasksIn(queue.parts);
}

bool WaitList::HasRoomToReserve() const {
  return !to_reserve_.empty() && (reserved_room_.IsNearFront(to_reserve_.begin()->first) ||
                                  reserved_room_.Has(*to_reserve_.begin()->second));
}

bool WaitList::ReserveNext(absl::Time now) {
  if (!HasRoomToReserve()) return false;
  Queue& queue = *to_reserve_.begin()->second;
  if (reserved_room_.IsFrozen(queue)) {
    to_reserve_.erase(queue.position());
  } else if (IsInfeasible(queue)) {
    Move(queue, Queue::kInfeasible);
    reserved_room_.Release(queue);
  } else {
    reserved_room_.Reserve(queue, now);
    to_reserve_.erase(queue.position());
  }
  return true;
}

const TaskTemplate* WaitList::FirstOfShape(uint64_t shape_id) const {
  for (const Line& line : lines_) {
    for (const auto& [position, queue] : line) {
      for (size_t part = 0; part < queue->parts.size(); ++part) {
        const TaskTemplate& first = *queue->first(part).task_template;
        if (first.shape_id == shape_id) return &first;
      }
    }
  }
  return nullptr;
}

}  // namespace berth
