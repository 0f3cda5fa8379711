#include "server/modules/recovery/inventory_reconciler.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "base/log.h"
#include "model/job_state.h"
#include "model/restore.h"
#include "model/state_tables.h"
#include "scheduler/scheduler.h"
#include "server/modules/agents/reports.h"
#include "server/modules/recovery/task_adoption.h"

namespace berth::recovery {
namespace {

using agent::v1::HeldTask;
using store::v1::Recovery;

// These limit one inventory, including its tasks that have ended, but not its ledger.
constexpr size_t kMaxHeldTasks = 3 * InventoryReconciler::kMaxUnknownTasks;
constexpr size_t kMaxInventoryBytes = size_t{16} << 20;
// This is more than an agent's ledger holds.
constexpr size_t kMaxOutcomes = 250'000;
constexpr int64_t kWholeLedger = 1;

absl::Time LedgerStart(const agent::v1::Inventory& last_part, absl::Time now) {
  if (last_part.complete_since() == 0) return absl::InfinitePast();
  return now -
         (absl::FromUnixMicros(last_part.now()) - absl::FromUnixMicros(last_part.complete_since()));
}

// An agent that is told of a task which it does not have keeps a record only to stop it. That holds
// nothing on the host, even while a hung engine keeps it from STOPPED, and says nothing of a run.
bool HasLeftNoTrace(const agent::v1::TaskStatus& status) {
  return status.phase() >= agent::v1::PHASE_STOPPING && status.pull_started_at() == 0;
}

}  // namespace

InventoryReconciler::InventoryReconciler(Transaction& transaction, const Archive& archive,
                                         Scheduler& scheduler, agents::AgentHub& hub,
                                         agents::AssignmentSender& assignments,
                                         HostAccounts& accounts, JobAdoption& jobs)
    : transaction_(transaction),
      state_(transaction.state()),
      archive_(archive),
      scheduler_(scheduler),
      hub_(hub),
      assignments_(assignments),
      accounts_(accounts),
      jobs_(jobs) {
  hub.changes().connected.Connect(this, &InventoryReconciler::OnConnected);
  hub.changes().disconnected.Connect(this, &InventoryReconciler::OnDisconnected);
  hub.changes().reported.Connect(this, &InventoryReconciler::OnReport);
  hub.OnMessage(agent::v1::AgentMessage::kInventory,
                [this](const Instance& from, agent::v1::AgentMessage& message) {
                  OnInventory(from, *message.mutable_inventory());
                });
}

absl::Status InventoryReconciler::Start() {
  opening_ordinal_ = state_.meta().last_task_ordinal();
  return absl::OkStatus();
}

void InventoryReconciler::AskForInventory(const Instance& instance) {
  SendRequest(instance, instance.owes_outcomes ? accounts_.OutcomesSince() : 0);
}

void InventoryReconciler::SendRequest(const Instance& instance, int64_t outcomes_since) {
  agent::v1::ServerMessage request;
  request.mutable_inventory_request()->set_outcomes_since(outcomes_since);
  hub_.Send(instance.id, std::move(request));
}

void InventoryReconciler::OnConnected(const Instance& instance, const agent::v1::Hello& hello) {
  const bool is_new = instance.registered_at == transaction_.now();
  const bool has_tasks = !hello.store_id().empty();
  const bool in_doubt = instance.owes_outcomes || hello.has_leftovers() || (is_new && has_tasks);
  if (in_doubt && !instance.unaccounted)
    Store(instance, instance.unknown_tasks, /*unaccounted=*/true);
  if (instance.MayHaveUnknownWork()) AskForInventory(instance);
}

void InventoryReconciler::OnDisconnected(InstanceId id) {
  parts_.erase(id);
  asked_for_whole_ledger_.erase(id);
}

InventoryReconciler::Record InventoryReconciler::RecordOf(TaskId id,
                                                          const Instance& instance) const {
  const auto judge = [&](const Task& task) {
    const bool here = task.placement && task.placement->instance == instance.id;
    return here ? Record::kStoppedHere : Record::kOther;
  };
  if (const Task* task = state_.FindTask(id)) return judge(*task);
  const absl::StatusOr<std::optional<Task>> stopped =
      archive_.Find(state_, kStoppedTaskTable, id.ToBytes());
  if (!stopped.ok()) return Record::kOther;
  return stopped->has_value() ? judge(**stopped) : Record::kNone;
}

void InventoryReconciler::OnReport(const Instance& instance, const agent::v1::Report& /*report*/,
                                   std::span<const agent::v1::TaskStatus* const> unexpected) {
  if (unexpected.empty()) return;
  UnknownTasks tasks = instance.unknown_tasks;
  bool added = false;
  for (const agent::v1::TaskStatus* status : unexpected) {
    const TaskId id = *TaskId::Parse(status->task_id());
    jobs_.Update(id, instance, *status);
    if (IsReportedStopped(*status)) {
      tasks.erase(id);
    } else if (tasks.contains(id)) {
      continue;
    } else if (RecordOf(id, instance) == Record::kStoppedHere) {
      assignments_.Resend(instance.id, id);
    } else if (!instance.unaccounted && tasks.size() < kMaxUnknownTasks) {
      // The inventory that is asked for below says what the task holds.
      tasks[id].set_id(id.ToBytes());
      added = true;
    }
  }
  if (added || tasks.size() != instance.unknown_tasks.size()) {
    Store(instance, std::move(tasks), instance.unaccounted);
  }
  if (added) AskForInventory(instance);
}

void InventoryReconciler::OnInventory(const Instance& instance, agent::v1::Inventory& part) {
  TakePart(instance, part, parts_[instance.id]);
  if (!part.last()) return;
  Inventory inventory = std::move(parts_.extract(instance.id).mapped());
  if (!instance.owes_outcomes) return Reconcile(instance, inventory);
  const Recovery::Gap gap =
      inventory.outcomes > kMaxOutcomes ? Recovery::GAP_SHORT_LEDGER : accounts_.GapIn(part);
  // The host's clock may be so far behind that the request left out some of its outcomes.
  if (gap == Recovery::GAP_SHORT_LEDGER && asked_for_whole_ledger_.insert(instance.id).second) {
    return SendRequest(instance, kWholeLedger);
  }
  if (gap == Recovery::GAP_UNSPECIFIED)
    inventory.covers_since = LedgerStart(part, transaction_.now());
  Reconcile(instance, inventory);
  if (!instance.unaccounted) accounts_.NoteReport(instance, gap);
}

// A ledger is long, and its entries hold nothing on the host, so each is dealt with as it comes.
void InventoryReconciler::TakePart(const Instance& instance, agent::v1::Inventory& part,
                                   Inventory& inventory) {
  for (HeldTask& held : *part.mutable_tasks()) {
    if (held.from_ledger()) {
      const std::optional<TaskId> id = TaskId::Parse(held.status().task_id());
      if (++inventory.outcomes <= kMaxOutcomes && id && IsReportedStopped(held.status())) {
        MatchWithStore(*id, held, instance);
      }
      continue;
    }
    inventory.bytes += held.ByteSizeLong();
    inventory.complete &=
        inventory.tasks.size() < kMaxHeldTasks && inventory.bytes <= kMaxInventoryBytes;
    if (inventory.complete) inventory.tasks.push_back(std::move(held));
  }
}

// Whether to believe a host that says that it has run this task, which the store has nowhere. An
// agent that has lost its records cannot show that the data folder is an old copy, so its word also
// counts without a restore, for a task that already waited when the folder was opened.
bool InventoryReconciler::MayHaveRun(const Task& task, const Instance& instance) const {
  const uint64_t restored =
      instance.owes_outcomes ? state_.meta().restore().last_task_ordinal() : 0;
  return task.waiting() && task.cluster() == instance.cluster &&
         task.ordinal <= std::max(restored, opening_ordinal_);
}

// Returns whether the state now has the task on this instance.
bool InventoryReconciler::MatchWithStore(TaskId id, const HeldTask& held,
                                         const Instance& instance) {
  const Task* task = state_.FindTask(id);
  if (task == nullptr) {
    if (instance.owes_outcomes && !held.leftover()) jobs_.NoteFoundTask(id, held, instance);
    return false;
  }
  if (task->holds_resources() && task->placement->instance == instance.id) {
    agents::ApplyTaskStatus(transaction_, *task, held.status());
    if (instance.owes_outcomes && !HasLeftNoTrace(held.status())) jobs_.NoteAlive(*task);
    return true;
  }
  if (!MayHaveRun(*task, instance)) return false;
  if (AdoptWaitingTask(transaction_, *task, held, instance)) return true;
  // Otherwise the scheduler would start it a second time.
  transaction_.StopTask(*task, {StopCause::kStartedAfterBackup, instance.host_id});
  return false;
}

void InventoryReconciler::Reconcile(const Instance& instance, const Inventory& inventory) {
  bool complete = inventory.complete;
  absl::flat_hash_set<TaskId> listed;
  UnknownTasks tasks;
  ClaimBudget budget;
  for (const HeldTask& held : inventory.tasks) {
    const std::optional<TaskId> id = TaskId::Parse(held.status().task_id());
    if (!id || !listed.insert(*id).second) continue;
    const bool matched = MatchWithStore(*id, held, instance);
    if (matched && HasLeftNoTrace(held.status())) listed.erase(*id);
    if (matched || IsReportedStopped(held.status())) continue;
    const Record record = RecordOf(*id, instance);
    if (record == Record::kStoppedHere && !held.leftover()) continue;
    if (tasks.size() == kMaxUnknownTasks) {
      complete = false;
      continue;
    }
    UnknownTask task = ToUnknownTask(*id, held, instance, budget);
    const auto before = instance.unknown_tasks.find(*id);
    task.set_stop(before != instance.unknown_tasks.end() && before->second.stop());
    const bool may_adopt =
        instance.owes_outcomes && record == Record::kNone && !task.family().empty() && !task.stop();
    if (may_adopt && AdoptServiceTask(transaction_, *id, held, instance)) continue;
    tasks[*id] = std::move(task);
  }
  if (complete) EndUnlisted(instance, listed, inventory.covers_since);
  Store(instance, std::move(tasks), /*unaccounted=*/!complete);
}

void InventoryReconciler::EndUnlisted(const Instance& instance,
                                      const absl::flat_hash_set<TaskId>& listed,
                                      absl::Time covers_since) {
  std::vector<const Task*> gone;
  for (const auto& [ordinal, task] : instance.tasks) {
    if (!listed.contains(task->id) && WasPlacedBeforeRestore(state_, *task)) gone.push_back(task);
  }
  for (const Task* task : gone) {
    const bool never_arrived = task->status == TaskStatus::kPending &&
                               !HasHappened(task->pull_started_at) &&
                               covers_since <= task->placed_at;
    // Its job is then retried as after any task that a host has given back unstarted.
    transaction_.StopTask(
        *task, never_arrived && state_.jobs().FindElement(task->id) != nullptr
                   ? StopCause(StopCause::kEngineUnavailable,
                               "Its host had not received it when the store was restored")
                   : StopCause(StopCause::kOutcomeUnknown));
    transaction_.EndTask(*task);
  }
}

void InventoryReconciler::Store(const Instance& instance, UnknownTasks tasks, bool unaccounted) {
  if (tasks.size() > instance.unknown_tasks.size()) {
    Log(LogLevel::kWarning, "a host runs tasks that the store does not know; leaving them alone",
        {{"host", instance.host_id}, {"tasks", tasks.size()}});
  }
  // Free the addresses one at a time, because placement reacts only to the address that ends a
  // subnet's shortage.
  for (const auto& [id, task] : UnknownTasks(instance.unknown_tasks)) {
    if (task.address() == 0 || task.host_local() || tasks.contains(id)) continue;
    transaction_.UpdateInstance(
        instance, [ended = id](Instance& changed) { changed.unknown_tasks.erase(ended); });
    scheduler_.placers().OnAddressFreed({.address = task.address()});
  }
  transaction_.UpdateInstance(instance, [&](Instance& changed) {
    changed.unknown_tasks = std::move(tasks);
    changed.unaccounted = unaccounted;
  });
}

}  // namespace berth::recovery
