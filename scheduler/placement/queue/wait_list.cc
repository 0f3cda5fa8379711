#include "scheduler/placement/queue/wait_list.h"

#include <algorithm>
#include <utility>

#include "scheduler/placement/queue/services_first.h"

namespace berth {

WaitList::WaitList(const Cluster& cluster, const Subnets& subnets, InstanceSelector& selector,
                   Census& census)
    : cluster_(cluster), subnets_(subnets), selector_(selector), census_(census) {
  reserved_room_.instance_relaxed.Connect([this](const Instance& instance) {
    PutOffer(instance.ordinal, QueuePosition::Front(), /*freed=*/false);
  });
  reserved_room_.queue_released.Connect([this](Queue& queue) { MarkForReserving(queue); });
}

void WaitList::Add(const Task& task, std::shared_ptr<const Shape> shape) {
  std::unique_ptr<Queue>& queue = queues_[task.task_template->shape_key];
  const QueuePosition position = PositionOf(task);
  if (queue == nullptr) {
    queue = std::make_unique<Queue>(
        Queue{.shape = shape, .parts = {{shape}}, .scaled = task.task_template->scales()});
    CountNeeds(*queue, +1);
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
  CountNeeds(queue, -1);
  queues_.erase(entry);
}

void WaitList::AddRequest(const PlacementRequest& request) {
  std::unique_ptr<Queue>& queue = request_queues_[request.key];
  if (queue == nullptr) {
    queue = std::make_unique<Queue>(
        Queue{.shape = request.parts.front().shape, .parts = request.parts});
    CountNeeds(*queue, +1);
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
    CountNeeds(queue, -1);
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

void WaitList::CountNeeds(const Queue& queue, int32_t sign) {
  if (queue.shape->ReadsTasks()) queues_reading_tasks_ += sign;
  if (!queue.shape->subnets.empty()) queues_needing_addresses_ += sign;
}

void WaitList::Enter(Queue& queue) {
  lines_[queue.stage].emplace(queue.position(), &queue);
  if (queue.stage == Queue::kParked) parked_.Insert(queue);
  if (queue.stage == Queue::kInfeasible) infeasible_.Insert(queue);
  // An instance that has woken a gang may be better than one that the gang has reserved.
  if (queue.gang() || !reserved_room_.Has(queue)) MarkForReserving(queue);
}

void WaitList::Leave(Queue& queue) {
  lines_[queue.stage].erase(queue.position());
  if (queue.stage == Queue::kReady) return;
  to_reserve_.erase(queue.position());
  for (QueueIndex* index : {&parked_, &infeasible_, &unreserved_}) index->Erase(queue);
}

void WaitList::Move(Queue& queue, Queue::Stage stage) {
  Leave(queue);
  queue.stage = stage;
  Enter(queue);
}

void WaitList::MarkForReserving(Queue& queue) {
  if (queue.stage == Queue::kParked && (queue.gang() || !queue.scaled)) {
    to_reserve_.emplace(queue.position(), &queue);
    unreserved_.Erase(queue);
  }
}

void WaitList::MarkGangsForReserving() {
  for (Queue* owner : reserved_room_.Owners()) {
    if (owner->gang()) MarkForReserving(*owner);
  }
}

void WaitList::OnInstanceChanged(const Instance& instance) {
  reserved_room_.OnInstanceChanged(instance);
  if (!parked_.empty()) PutOffer(instance.ordinal, QueuePosition::Front(), /*freed=*/false);
  if (!infeasible_.empty()) changed_.insert(instance.ordinal);
  // A gang that can no longer be placed must release its other instances.
  if (!instance.active || !TakesWork(instance)) MarkGangsForReserving();
}

void WaitList::OnTasksChanged(const Instance& instance, bool freed, absl::Time now) {
  reserved_room_.OnTasksChanged(instance, freed, now);
  // An instance on trial takes work again once its trial task has gone, so a gang may count it.
  if (freed && instance.set_aside && !infeasible_.empty()) changed_.insert(instance.ordinal);
  if (!parked_.empty() && (freed || queues_reading_tasks_ > 0))
    PutOffer(instance.ordinal, QueuePosition::Front(), freed);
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
  MarkGangsForReserving();
}

size_t WaitList::TakeChecks() {
  return std::exchange(checks_, 0) + parked_.TakeChecks() + infeasible_.TakeChecks() +
         unreserved_.TakeChecks();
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
