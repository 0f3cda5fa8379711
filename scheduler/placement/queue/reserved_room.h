#pragma once

#include <list>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/signal.h"
#include "scheduler/placement/queue/wait_queue.h"

namespace berth {

// Returns the failed checks that reserving room on the instance would not cure, for one of the
// queue's shapes.
Checks IncurableFailures(const WaitQueue& queue, const Shape& shape, const Site& site);

// Returns at least the most room that the instance can collect for the queue, as tasks end.
Resources MostToCollect(const WaitQueue& queue, const Instance& instance);

// The room that one cluster reserves for its first few waiting queues, so that a stream of small
// tasks cannot starve a large one.
//
// A queue owns one instance for each task that it must start at once. Work that is behind the queue
// may still use such an instance, but not the resources that the queue's task needs there. A queue
// can take an instance from a queue that is behind it, so two queues never wait for each other.
//
// The tasks on a reserved instance may never end. So if none ends for a while, the queue moves to
// an instance where a task has ended, and waits twice as long there.
//
// The reservations are saved, and restored after a restart. No agent is connected then, so a
// restored reservation is frozen: it neither moves nor is given up until Unfreeze is called.
class ReservedRoom {
 public:
  static constexpr size_t kMaxOwners = 16;
  static constexpr absl::Duration kFirstPatience = absl::Minutes(1);

  ReservedRoom(const Cluster& cluster, const Subnets& subnets)
      : cluster_(cluster), subnets_(subnets) {}

  // Returns the task for which room on the instance is reserved against work at this position, or
  // null. Work that ends before the owner can start does not delay it, and so may backfill.
  const Task* ReservedFor(const Instance& instance, QueuePosition position,
                          absl::Time ends_by = absl::InfiniteFuture()) const;
  WaitQueue* OwnerOf(const Instance& instance) const;
  bool Has(const WaitQueue& queue) const;
  std::vector<WaitQueue*> Owners() const;
  std::vector<const Instance*> Instances() const;  // In no order.
  bool CanReserve(const WaitQueue& queue, const Shape& shape, const Instance& instance) const;
  // Returns whether a queue at this position is near enough to the front to reserve room.
  bool IsNearFront(QueuePosition position) const;

  // Reserves the instances that are nearest to fitting the queue. It scans the fleet.
  void Reserve(WaitQueue& queue, absl::Time now);
  // Called when an instance has changed or gained room, but not enough for the queue. `freed` says
  // whether a task has ended there. Returns whether the queue lacks an instance and could reserve
  // this one.
  bool Reconsider(WaitQueue& queue, const Instance& instance, bool freed, absl::Time now);
  // Reserves the instance that Reconsider has just approved, for a queue of single tasks that has
  // none.
  void ReserveOn(WaitQueue& queue, const Instance& instance, absl::Time now);
  void Release(const WaitQueue& queue);

  bool empty() const { return owners_.empty(); }
  void Save(store::v1::Cluster& record) const;
  void Restore(WaitQueue& queue, const store::v1::ReservedRoom& saved);
  bool IsFrozen(const WaitQueue& queue) const;
  // Judges the restored reservations by the instances as they now are.
  void Unfreeze();

  // Called before the queue's first task or request leaves. `placed_on` is null unless it was
  // placed.
  void OnFirstLeaving(const WaitQueue& queue, const InstanceId* placed_on);
  // Called before fair share moves the queue's first request back. If tasks have begun to end on
  // its instances, it keeps them at its old position. Otherwise shares would alternate at the
  // front, and each would take the room that was reserved for the other.
  void OnFirstFallingBack(const WaitQueue& queue);
  // Stops protecting the room that OnFirstFallingBack kept for `queue` at its old position.
  void ResetPosition(const WaitQueue& queue);
  void OnInstanceChanged(const Instance& instance);
  void OnTasksChanged(const Instance& instance, bool freed, absl::Time now);

  // This is emitted when work that was kept off the instance may now be allowed on it.
  Signal<const Instance&> instance_relaxed;
  // This is emitted when a queue has lost all of its reserved instances.
  Signal<WaitQueue&> queue_released;

 private:
  struct Owner {
    QueuePosition position() const {
      return std::min(queue->position(), former_position.value_or(queue->position()));
    }

    WaitQueue* queue = nullptr;
    std::vector<const Instance*> instances;
    std::optional<QueuePosition> former_position;
    bool frozen = false;
    bool has_progress = false;  // A task has ended on one of its instances.
    // This is when an instance was last reserved, or a task last ended on one.
    absl::Time progress_at;
    absl::Duration patience = kFirstPatience;
    std::optional<absl::Time> start_at;  // This caches when the queue is expected to start.
  };

  struct Entry {
    Owner* owner = nullptr;
    size_t part = 0;
    std::optional<absl::Time> room_at;  // This caches when the part is expected to fit here.
  };

  Site SiteFor(const WaitQueue& queue, const Instance& instance) const;
  absl::Time StartOf(Owner& owner) const;
  Owner* Find(const WaitQueue& queue);
  const Owner& LastOwner() const;
  void Take(Owner& owner, size_t part, const Instance& instance, absl::Time now);
  void Drop(Owner& owner, const Instance& instance);
  void Move(Owner& owner, size_t part, const Instance& to, absl::Time now);

  const Cluster& cluster_;
  const Subnets& subnets_;
  std::list<Owner> owners_;
  mutable absl::flat_hash_map<const Instance*, Entry> entries_;
};

}  // namespace berth
