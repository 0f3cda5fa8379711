#pragma once

#include <array>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "scheduler/placement/queue/reserved_room.h"
#include "scheduler/placement/queue/wait_queue.h"

namespace berth {

// One cluster's waiting tasks and placement requests, in a queue for each shape.
//
// A queue is ready until its first entry fails to fit. It is then parked, and costs nothing until
// an instance gains room or changes, when it is checked against that instance alone. A queue that
// would not fit even on empty instances is infeasible, and is checked only when an instance
// changes.
//
// Small tasks would take each bit of room before a large one could use it. So the first few parked
// queues have room reserved for them, unless scaling is going to serve them.
class WaitList {
 public:
  using Queue = WaitQueue;

  WaitList(const Cluster& cluster, const Subnets& subnets);
  WaitList(const WaitList&) = delete;
  WaitList& operator=(const WaitList&) = delete;

  void Add(const Task& task, std::shared_ptr<const Shape> shape);
  // `task_template` is the one that the task had when it was added.
  void Remove(const Task& task, const TaskTemplate& task_template);

  // A request must not move in memory until it is removed, and only Requeue may change its
  // position.
  void AddRequest(const PlacementRequest& request);
  void Requeue(PlacementRequest& request, QueuePosition position);
  void RemoveRequest(const PlacementRequest& request);
  // Gives the placements to the queue's first request.
  void Fulfill(Queue& queue, std::vector<Placement> placements);
  Queue& QueueOf(const PlacementRequest& request) { return *request_queues_.at(request.key); }

  void SetScaled(Queue& queue, bool scaled);

  void OnInstanceChanged(const Instance& instance);
  // `freed` says whether a task on the instance has given back its resources.
  void OnTasksChanged(const Instance& instance, bool freed, absl::Time now);
  void OnAddressFreed();

  bool has_work() const {
    return !lines_[Queue::kReady].empty() || has_instances_to_check() || HasRoomToReserve();
  }
  bool has_instances_to_check() const { return !gained_room_.empty() || !changed_.empty(); }

  // Takes one instance that has changed or gained room, and makes the queues that now fit on it
  // ready. Returns how many queues it checked.
  size_t WakeNext(absl::Time now);

  // Reserves room for the next queue that is due some, which scans the fleet. Returns whether a
  // queue was due.
  bool ReserveNext(absl::Time now);

  // Returns the ready queue that goes first, or null if none is ready.
  Queue* NextReady() const {
    return lines_[Queue::kReady].empty() ? nullptr : lines_[Queue::kReady].begin()->second;
  }
  void Park(Queue& queue) { Move(queue, Queue::kParked); }

  // Gives the queues the room that the cluster's record says they had reserved. It stays frozen
  // until UnfreezeReservedRoom is called.
  void RestoreReservedRoom();
  void UnfreezeReservedRoom();
  const ReservedRoom& reserved_room() const { return reserved_room_; }

  // Returns the template of the first waiting work with this TaskTemplate::shape_id, or null.
  const TaskTemplate* FirstOfShape(uint64_t shape_id) const;
  // Returns the queues of tasks, but not of requests, in no order.
  const auto& queues() const { return queues_; }

 private:
  using Line = absl::btree_map<QueuePosition, Queue*>;

  void Enter(Queue& queue);
  void Leave(Queue& queue);
  void Move(Queue& queue, Queue::Stage stage);
  void MarkForReserving(Queue& queue);
  bool CouldEverTake(const Shape& shape, const Instance& instance) const;
  bool Wakes(const Queue& queue, const Instance& instance, absl::Time now) const;
  bool IsInfeasible(const Queue& queue) const;
  bool HasRoomToReserve() const;

  const Cluster& cluster_;
  const Subnets& subnets_;
  absl::flat_hash_map<std::string, std::unique_ptr<Queue>> queues_;          // By shape key.
  absl::flat_hash_map<std::string, std::unique_ptr<Queue>> request_queues_;  // By request key.
  std::array<Line, 3> lines_;                                                // By stage.
  Line to_reserve_;  // These parked queues may be able to reserve room.
  ReservedRoom reserved_room_{cluster_, subnets_};
  // These are the ordinals of the instances to check the parked queues against.
  absl::btree_set<uint32_t> gained_room_;
  absl::flat_hash_set<uint32_t> freed_;  // These are the ones among them on which a task has ended.
  absl::btree_set<uint32_t> changed_;  // These are the ones to check the infeasible queues against.
  int32_t queues_reading_tasks_ = 0;
};

}  // namespace berth
