#pragma once

#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "server/agents/adoption.h"
#include "storage/archive.h"

namespace berth {

class Scheduler;

// Squares what hosts run with what the store knows, where the two may differ: after a restore from
// a backup, and on a host whose agent has lost its records. On the engine's thread.
//
// A task that the store does not know may be a three-day job, so only an operator stops it. What it
// holds is booked on its instance. If its agent cannot say what that is, the instance takes no
// work.
class Stocktaking {
 public:
  static constexpr size_t kMaxUnknownTasks = 10'000;  // On one instance.

  // After a restore, nothing is scheduled until every host has been heard or is lost, and for no
  // longer than `longest_hold`.
  Stocktaking(Transaction& transaction, const Archive& archive, Scheduler& scheduler,
              absl::Duration longest_hold);

  // Each returns whether to ask the agent for an inventory.
  bool OnHello(const Instance& instance, const agent::v1::Hello& hello);
  // Takes what a report says of tasks that hold nothing on this instance, and adds to `to_stop`
  // those that the store has stopped there.
  bool OnStrays(const Instance& instance, const agent::v1::Report& report,
                std::span<const agent::v1::TaskStatus* const> strays, std::vector<TaskId>& to_stop);

  void OnInventory(const Instance& instance, agent::v1::Inventory& part);
  void OnDisconnected(InstanceId id) { parts_.erase(id); }

  // Ends the hold when it is due. Call it in each turn, before the scheduler.
  void Advance();
  absl::Time next() const { return holding_ ? check_at_ : absl::InfiniteFuture(); }

 private:
  using UnknownTasks = absl::btree_map<TaskId, UnknownTask>;

  struct Inventory {
    std::vector<agent::v1::HeldTask> tasks;
    size_t bytes = 0;
    bool complete = true;  // Nothing was dropped for a limit.
  };

  // What the store has under the id of a task that does not hold resources on the instance.
  enum class Record { kNone, kStoppedHere, kOther };

  Record RecordOf(TaskId id, const Instance& instance) const;
  void TakeStock(const Instance& instance, const Inventory& inventory);
  bool Recognise(TaskId id, const agent::v1::HeldTask& held, const Instance& instance);
  void Withdraw(TaskId id, const Instance& instance);
  void Store(const Instance& instance, UnknownTasks tasks, bool unaccounted);

  Transaction& transaction_;
  const State& state_;
  const Archive& archive_;
  Scheduler& scheduler_;
  JobAdoption jobs_;
  absl::flat_hash_map<InstanceId, Inventory> parts_;
  bool holding_;
  absl::Time check_at_;
  const absl::Time hold_ends_by_;
};

}  // namespace berth
