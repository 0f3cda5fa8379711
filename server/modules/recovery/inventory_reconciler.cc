#include "server/modules/recovery/inventory_reconciler.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "model/restore.h"
#include "model/state_tables.h"
#include "scheduler/jobs/job_controller.h"
#include "scheduler/scheduler.h"
#include "server/modules/agents/reports.h"

namespace berth::recovery {
namespace {

using agent::v1::HeldTask;

constexpr absl::Duration kCheckInterval = absl::Milliseconds(500);
// These limit one inventory, including its tasks that have ended.
constexpr size_t kMaxHeldTasks = 3 * InventoryReconciler::kMaxUnknownTasks;
constexpr size_t kMaxInventoryBytes = size_t{16} << 20;

bool IsReportedStopped(const agent::v1::TaskStatus& status) {
  return status.phase() == agent::v1::PHASE_STOPPED;
}

// Whether to believe a host that says that it runs this task. A host is believed only about a task
// that was waiting when the backup was made.
bool MayBeOn(const State& state, const Task* task, const Instance& instance) {
  return task != nullptr && task->waiting() && task->cluster() == instance.cluster &&
         absl::ToUnixMicros(task->created_at) <= state.meta().restore().backup_at();
}

bool EveryHostHasReported(const State& state) {
  return std::ranges::all_of(state.instances(), [](const auto& entry) {
    const Instance& instance = *entry.second;
    return instance.connected ? !instance.unaccounted : instance.lost() || !instance.active;
  });
}

}  // namespace

InventoryReconciler::InventoryReconciler(Transaction& transaction, const Archive& archive,
                                         Scheduler& scheduler, const Settings& settings,
                                         agents::AgentHub& hub,
                                         agents::AssignmentSender& assignments)
    : transaction_(transaction),
      state_(transaction.state()),
      archive_(archive),
      scheduler_(scheduler),
      hub_(hub),
      assignments_(assignments),
      longest_hold_(settings.agent_lost_after),
      jobs_(transaction, scheduler.jobs().attempts()) {
  hub.changes().connected.Connect(this, &InventoryReconciler::OnConnected);
  hub.changes().disconnected.Connect(this, &InventoryReconciler::OnDisconnected);
  hub.changes().reported.Connect(this, &InventoryReconciler::OnReport);
  hub.OnMessage(agent::v1::AgentMessage::kInventory,
                [this](const Instance& from, agent::v1::AgentMessage& message) {
                  OnInventory(from, *message.mutable_inventory());
                });
}

// The store cannot name the hosts that joined after the backup, so they get a moment to connect.
absl::Status InventoryReconciler::Start() {
  scheduling_paused_ = state_.scheduling_paused();
  check_at_ = state_.meta().restore().manual()
                  ? absl::InfiniteFuture()
                  : transaction_.now() + AdmissionQueue::kReconnectGrace;
  resume_by_ = transaction_.now() + longest_hold_;
  return absl::OkStatus();
}

void InventoryReconciler::AskForInventory(const Instance& instance) {
  agent::v1::ServerMessage request;
  request.mutable_inventory_request();
  hub_.Send(instance.id, std::move(request));
}

void InventoryReconciler::OnConnected(const Instance& instance, const agent::v1::Hello& hello) {
  parts_.erase(instance.id);
  const bool is_new = instance.registered_at == transaction_.now();
  const bool has_tasks = !hello.store_id().empty();
  const bool in_doubt = scheduling_paused_ || hello.has_leftovers() || (is_new && has_tasks);
  if (in_doubt && !instance.unaccounted)
    Store(instance, instance.unknown_tasks, /*unaccounted=*/true);
  if (instance.MayHaveUnknownWork()) AskForInventory(instance);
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

// Stops the record of a waiting task that a host already runs, but that cannot be adopted there.
// Otherwise the scheduler would start it a second time.
void InventoryReconciler::StopWaitingTask(TaskId id, const Instance& instance) {
  const Task* task = state_.FindTask(id);
  if (!MayBeOn(state_, task, instance)) return;
  transaction_.StopTask(*task, {StopCause::kStartedAfterBackup, instance.host_id});
}

void InventoryReconciler::OnInventory(const Instance& instance, agent::v1::Inventory& part) {
  Inventory& inventory = parts_[instance.id];
  for (HeldTask& held : *part.mutable_tasks()) {
    inventory.bytes += held.ByteSizeLong();
    inventory.complete &=
        inventory.tasks.size() < kMaxHeldTasks && inventory.bytes <= kMaxInventoryBytes;
    if (inventory.complete) inventory.tasks.push_back(std::move(held));
  }
  if (!part.last()) return;
  Reconcile(instance, parts_.extract(instance.id).mapped());
  if (!scheduling_paused_) jobs_.AdoptAll();
}

// Returns whether the store now has the task on this instance.
bool InventoryReconciler::MatchWithStore(TaskId id, const HeldTask& held,
                                         const Instance& instance) {
  const Task* task = state_.FindTask(id);
  if (task != nullptr && task->holds_resources() && task->placement->instance == instance.id) {
    agents::ApplyTaskStatus(transaction_, *task, held.status());
    return true;
  }
  const Record record = RecordOf(id, instance);
  if (record == Record::kStoppedHere) return !held.leftover();
  if (record == Record::kNone && !held.leftover()) jobs_.NoteFoundTask(id, held, instance);
  if (!MayBeOn(state_, task, instance)) return false;
  Placement placement = PlacementOf(held, instance);
  if (held.leftover() || !IsValidPlacementFor(placement, *task->task_template)) {
    StopWaitingTask(id, instance);
    return false;
  }
  AdoptTask(transaction_, *task, std::move(placement), held.status());
  return true;
}

void InventoryReconciler::Reconcile(const Instance& instance, const Inventory& inventory) {
  bool complete = inventory.complete;
  absl::flat_hash_set<TaskId> listed;
  UnknownTasks tasks;
  ClaimBudget budget;
  for (const HeldTask& held : inventory.tasks) {
    const std::optional<TaskId> id = TaskId::Parse(held.status().task_id());
    if (!id || !listed.insert(*id).second) continue;
    if (MatchWithStore(*id, held, instance) || IsReportedStopped(held.status())) continue;
    if (tasks.size() == kMaxUnknownTasks) {
      complete = false;
      continue;
    }
    UnknownTask& task = tasks[*id] = ToUnknownTask(*id, held, instance, budget);
    const auto before = instance.unknown_tasks.find(*id);
    task.set_stop(before != instance.unknown_tasks.end() && before->second.stop());
  }
  std::vector<const Task*> gone;
  for (const auto& [ordinal, task] : instance.tasks) {
    if (complete && !listed.contains(task->id) && WasPlacedBeforeRestore(state_, *task)) {
      gone.push_back(task);
    }
  }
  for (const Task* task : gone) {
    transaction_.StopTask(*task, StopCause::kOutcomeUnknown);
    transaction_.EndTask(*task);
  }
  Store(instance, std::move(tasks), /*unaccounted=*/!complete);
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

void InventoryReconciler::BeforeScheduling() {
  if (!scheduling_paused_) return;
  scheduler_.jobs().FollowTaskChanges();
  const absl::Time now = transaction_.now();
  if (state_.scheduling_paused()) {
    if (now < check_at_) return;
    check_at_ = now + kCheckInterval;
    if (now < resume_by_ && !EveryHostHasReported(state_)) return;
    transaction_.ResumeScheduling();
  }
  scheduling_paused_ = false;
  jobs_.AdoptAll();
  FailJobsOfUnknownOutcome(transaction_);
  Log(LogLevel::kInfo, "scheduling resumes after the restore");
}

}  // namespace berth::recovery
