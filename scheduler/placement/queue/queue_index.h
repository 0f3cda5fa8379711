#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_map.h>
#include <absl/functional/function_ref.h>

#include <string>
#include <utility>
#include <vector>

#include "scheduler/core/resource_treap.h"
#include "scheduler/placement/queue/wait_queue.h"

namespace berth {

// Finds the first of many waiting queues that could use some room, without looking at the others.
//
// Queues that differ only in their size and their task group form a family, which is one tree in
// queue order. A search skips the subtrees in which every queue needs more than the room, and it
// skips a whole family when one member fails a check that has nothing to do with its size. So its
// cost follows the number of families, and not that of queues.
class QueueIndex {
 public:
  enum class Answer { kYes, kNo, kNotThisFamily };
  // It is asked about the queues of one family in order, and may lower `room` for the later ones.
  // It must not change the index.
  using Test = absl::FunctionRef<Answer(WaitQueue& queue, Resources& room)>;

  // A queue's position and its first entry must not change while it is in the index.
  void Insert(WaitQueue& queue);
  // It does nothing if the queue is not in the index.
  void Erase(const WaitQueue& queue);
  bool empty() const { return members_.empty(); }

  // Returns the first queue strictly between the two positions that needs no more than `room` and
  // passes the test, or null.
  WaitQueue* First(QueuePosition after, QueuePosition before, const Resources& room, Test test);

  // Returns the work done since the last call, counted in checks of an instance.
  size_t TakeChecks() { return std::exchange(checks_, 0); }

 private:
  struct Family {
    std::string key;
    Slot root = kNoSlot;
    QueuePosition front;
  };

  void Reorder(Family& family, bool was_listed);

  // A member's room is the negative of its need, so that the trees know the least need below a
  // node.
  ResourceTreap<QueuePosition> treap_;
  std::vector<WaitQueue*> queues_;  // By slot.
  std::vector<Slot> free_slots_;
  absl::flat_hash_map<const WaitQueue*, std::pair<Family*, Slot>> members_;
  absl::node_hash_map<std::string, Family> families_;
  absl::btree_map<QueuePosition, Family*> by_front_;
  size_t checks_ = 0;
};

}  // namespace berth
