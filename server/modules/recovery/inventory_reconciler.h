#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/time/time.h"
#include "server/modules/agents/assignment_sender.h"
#include "server/modules/recovery/host_accounts.h"
#include "server/modules/recovery/job_adoption.h"
#include "storage/archive.h"

namespace berth {
class Scheduler;
}  // namespace berth

namespace berth::recovery {

// Reconciles what hosts run with what the store knows. The two can differ after a restore from a
// backup, and on a host whose agent has lost its records. It runs on the engine's thread.
//
// Such a host is asked for an inventory, and takes no new work until it has sent one. A listed task
// that the store has on that host gets its status updated. A host that owes its outcomes after a
// restore also lists its ledger, and is believed about the backup's waiting work and services,
// whose tasks are adopted. Any other running task is recorded on its instance as unknown. A task
// that the backup had on the host, and that is not listed, is stopped with an unknown outcome.
//
// An unknown task may be a three-day job, so only an operator stops it. Its resources are reserved
// on its instance. If its agent cannot say what they are, the instance takes no work.
class InventoryReconciler final : public Component {
 public:
  static constexpr size_t kMaxUnknownTasks = 10'000;  // On one instance.

  InventoryReconciler(Transaction& transaction, const Archive& archive, Scheduler& scheduler,
                      agents::AgentHub& hub, agents::AssignmentSender& assignments,
                      HostAccounts& accounts, JobAdoption& jobs);

  absl::Status Start() override;

  // Requires that the instance's agent is connected.
  void AskForInventory(const Instance& instance);

 private:
  using UnknownTasks = absl::btree_map<TaskId, UnknownTask>;

  struct Inventory {
    std::vector<agent::v1::HeldTask> tasks;
    size_t bytes = 0;
    size_t outcomes = 0;   // The entries from the ledger, which are not kept here.
    bool complete = true;  // Nothing was dropped for a limit.
    // Every task that the host has accepted since this time, on the engine's clock, is listed.
    absl::Time covers_since = absl::InfiniteFuture();
  };

  // What the store has under the id of a task that does not hold resources on the instance.
  enum class Record { kNone, kStoppedHere, kOther };

  void OnConnected(const Instance& instance, const agent::v1::Hello& hello);
  void OnDisconnected(InstanceId id);
  void OnReport(const Instance& instance, const agent::v1::Report& report,
                std::span<const agent::v1::TaskStatus* const> unexpected);
  void OnInventory(const Instance& instance, agent::v1::Inventory& part);
  void SendRequest(const Instance& instance, int64_t outcomes_since);

  Record RecordOf(TaskId id, const Instance& instance) const;
  void TakePart(const Instance& instance, agent::v1::Inventory& part, Inventory& inventory);
  void Reconcile(const Instance& instance, const Inventory& inventory);
  bool MayHaveRun(const Task& task, const Instance& instance) const;
  bool MatchWithStore(TaskId id, const agent::v1::HeldTask& held, const Instance& instance);
  void EndUnlisted(const Instance& instance, const absl::flat_hash_set<TaskId>& listed,
                   absl::Time covers_since);
  void Store(const Instance& instance, UnknownTasks tasks, bool unaccounted);

  Transaction& transaction_;
  const State& state_;
  const Archive& archive_;
  Scheduler& scheduler_;
  agents::AgentHub& hub_;
  agents::AssignmentSender& assignments_;
  HostAccounts& accounts_;
  JobAdoption& jobs_;
  uint64_t opening_ordinal_ = 0;  // The last task that the store had when this engine started.
  absl::flat_hash_map<InstanceId, Inventory> parts_;
  absl::flat_hash_set<InstanceId> asked_for_whole_ledger_;
};

}  // namespace berth::recovery
