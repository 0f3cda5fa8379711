#pragma once

#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "server/modules/agents/assignment_sender.h"
#include "server/modules/recovery/adoption.h"
#include "storage/archive.h"

namespace berth {
class Scheduler;
}  // namespace berth

namespace berth::recovery {

// Reconciles what hosts run with what the store knows. The two can differ after a restore from a
// backup, and on a host whose agent has lost its records. It runs on the engine's thread.
//
// Such a host is asked for an inventory, and takes no new work until it has sent one. A listed task
// that the store has on that host gets its status updated. One that was waiting in the backup is
// adopted where it runs. Any other running task is recorded on its instance as unknown. A task that
// the backup had on the host, and that is not listed, is stopped with an unknown outcome.
//
// An unknown task may be a three-day job, so only an operator stops it. Its resources are reserved
// on its instance. If its agent cannot say what they are, the instance takes no work.
class InventoryReconciler final : public Component {
 public:
  static constexpr size_t kMaxUnknownTasks = 10'000;  // On one instance.

  // After a restore, nothing is scheduled until every host has been heard or is lost, and for no
  // longer than it takes to declare a host lost.
  InventoryReconciler(Transaction& transaction, const Archive& archive, Scheduler& scheduler,
                      const Settings& settings, agents::AgentHub& hub,
                      agents::AssignmentSender& assignments);

  absl::Status Start() override;
  // Lets scheduling resume after a restore, once that is due.
  void BeforeScheduling() override;
  absl::Time next_due() const override {
    return scheduling_paused_ ? check_at_ : absl::InfiniteFuture();
  }

 private:
  using UnknownTasks = absl::btree_map<TaskId, UnknownTask>;

  struct Inventory {
    std::vector<agent::v1::HeldTask> tasks;
    size_t bytes = 0;
    bool complete = true;  // Nothing was dropped for a limit.
  };

  // What the store has under the id of a task that does not hold resources on the instance.
  enum class Record { kNone, kStoppedHere, kOther };

  void OnConnected(const Instance& instance, const agent::v1::Hello& hello);
  void OnDisconnected(InstanceId id) { parts_.erase(id); }
  void OnReport(const Instance& instance, const agent::v1::Report& report,
                std::span<const agent::v1::TaskStatus* const> unexpected);
  void OnInventory(const Instance& instance, agent::v1::Inventory& part);
  void AskForInventory(const Instance& instance);

  Record RecordOf(TaskId id, const Instance& instance) const;
  void Reconcile(const Instance& instance, const Inventory& inventory);
  bool MatchWithStore(TaskId id, const agent::v1::HeldTask& held, const Instance& instance);
  void StopWaitingTask(TaskId id, const Instance& instance);
  void Store(const Instance& instance, UnknownTasks tasks, bool unaccounted);

  Transaction& transaction_;
  const State& state_;
  const Archive& archive_;
  Scheduler& scheduler_;
  agents::AgentHub& hub_;
  agents::AssignmentSender& assignments_;
  const absl::Duration longest_hold_;
  JobAdoption jobs_;
  absl::flat_hash_map<InstanceId, Inventory> parts_;
  bool scheduling_paused_ = false;
  absl::Time check_at_;
  absl::Time resume_by_;
};

}  // namespace berth::recovery
