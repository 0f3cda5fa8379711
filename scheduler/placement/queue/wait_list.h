#pragma once

#include <array>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "scheduler/placement/index/census.h"
#include "scheduler/placement/index/instance_selector.h"
#include "scheduler/placement/queue/queue_index.h"
#include "scheduler/placement/queue/reserved_room.h"
#include "scheduler/placement/queue/wait_queue.h"

namespace berth {

// One cluster's waiting tasks and placement requests, in a queue for each shape.
//
// A queue is ready until its first entry fails to fit. It is then parked, and costs nothing until
// an instance gains room or a subnet gains an address. A queue that would not fit even on empty
// instances is infeasible, and is checked only when an instance changes.
//
// What has been gained is offered to the parked queues in their order. An offer wakes only the
// first queue that can use it, and waits at that position until the queue has been tried. By then
// the room is usually gone, so a freed slot costs the same however many queues wait.
//
// Small tasks would take each bit of room before a large one could use it. So the first few parked
// queues have room reserved for them, unless scaling is going to serve them.
//
// wait_list.cc has the queues, and wait_list_offers.cc the waking and the reserving.
class WaitList {
 public:
  using Queue = WaitQueue;

  WaitList(const Cluster& cluster, const Subnets& subnets, InstanceSelector& selector,
           Census& census);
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
  void OnAddressFreed(const std::string& subnet) {
    subnet_offers_[subnet] = QueuePosition::Front();
  }
  bool needs_addresses() const { return queues_needing_addresses_ > 0; }

  bool has_work() const {
    return !lines_[Queue::kReady].empty() || !changed_.empty() || !offers_.empty() ||
           !subnet_offers_.empty() || HasRoomToReserve();
  }

  // Call these two before each NextReady, until both return false. The first takes one step in
  // waking the queues that are ahead of the ready ones. The second reserves room for the next queue
  // that is due some, which may scan the fleet.
  bool WakeNext(absl::Time now);
  bool ReserveNext(absl::Time now);
  // Returns the work done since the last call, counted in checks of an instance.
  size_t TakeChecks();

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

  // Room that an instance has gained. It has been offered to the queues up to `reached`.
  struct Offer {
    QueuePosition reached;
    bool freed = false;  // A task has ended there.
  };

  void CountNeeds(const Queue& queue, int32_t sign);
  void Enter(Queue& queue);
  void Leave(Queue& queue);
  void Move(Queue& queue, Queue::Stage stage);
  void MarkForReserving(Queue& queue);
  void MarkGangsForReserving();
  void PutOffer(uint32_t ordinal, QueuePosition reached, bool freed);
  void WakeInfeasible(const Instance& instance);
  void ContinueOffer(const Instance& instance, Offer offer, absl::Time now);
  void ContinueOffer(const std::string& subnet, QueuePosition reached);
  Queue* FirstThatFits(const Instance& instance, QueuePosition after, absl::Time now);
  Queue* FirstToReserve(const Instance& instance, QueuePosition after, QueuePosition before);
  bool Fits(const Queue& queue, const Instance& instance, absl::Time now) const;
  bool IsInfeasible(const Queue& queue);
  bool MayReserveAnywhere(const Queue& queue);
  bool HasRoomToReserve() const;

  const Cluster& cluster_;
  const Subnets& subnets_;
  InstanceSelector& selector_;
  Census& census_;
  absl::flat_hash_map<std::string, std::unique_ptr<Queue>> queues_;          // By shape key.
  absl::flat_hash_map<std::string, std::unique_ptr<Queue>> request_queues_;  // By request key.
  std::array<Line, 3> lines_;                                                // By stage.
  QueueIndex parked_;
  QueueIndex infeasible_;
  Line to_reserve_;        // These parked queues may be able to reserve room.
  QueueIndex unreserved_;  // These have searched the fleet for room to reserve, and found none.
  ReservedRoom reserved_room_{cluster_, subnets_};

  absl::flat_hash_map<uint32_t, Offer> offers_;  // By the instance's ordinal.
  absl::btree_set<std::pair<QueuePosition, uint32_t>> offer_order_;
  absl::btree_map<std::string, QueuePosition> subnet_offers_;  // How far each has reached.
  absl::btree_set<uint32_t> changed_;  // The instances to check the infeasible queues against.
  int32_t queues_reading_tasks_ = 0;
  int32_t queues_needing_addresses_ = 0;
  size_t checks_ = 0;
};

}  // namespace berth
