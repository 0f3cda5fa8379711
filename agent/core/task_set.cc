#include "agent/core/task_set.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "agent/core/inventory.h"
#include "base/text.h"
#include "protocol/overrides.h"

namespace berth::agent {
namespace {

constexpr int kMaxReportTasks = 1000;
constexpr size_t kMaxReportBytes = size_t{1} << 20;

absl::Status CheckAssignments(const v1::Assignments& assignments) {
  for (const v1::Assignment& assignment : assignments.tasks()) {
    const bool has_definition =
        assignment.has_definition() &&
        assignment.definition() < static_cast<uint32_t>(assignments.definitions_size()) &&
        OverridesApplyTo(assignments.definitions(static_cast<int>(assignment.definition())),
                         assignment.overrides());
    if (!IsValidTaskId(assignment.task_id()) || !(assignment.stop() || has_definition)) {
      return absl::InternalError(
          absl::StrCat("the assignment of task ", Quote(assignment.task_id()), " is malformed"));
    }
  }
  return absl::OkStatus();
}

}  // namespace

TaskSet::TaskSet(Owner& owner, Clock& clock, Runtime& runtime, Store& store, OutcomeLedger& ledger,
                 std::string boot_id, Retention retention)
    : owner_(owner),
      context_{.clock = clock,
               .runtime = runtime,
               .store = store,
               .boot_id = std::move(boot_id),
               .wake =
                   [this](Task& task) {
                     awake_.push_back(&task);
                     owner_.OnWork();
                   }},
      ledger_(ledger),
      retention_(retention),
      expiry_(clock) {}

void TaskSet::Restore(std::vector<v1::SavedTask> saved) {
  std::ranges::stable_sort(saved, {}, [](const v1::SavedTask& task) {
    return task.progress().status().execution_stopped_at();
  });
  for (v1::SavedTask& record : saved) {
    auto spec = std::make_shared<TaskSpec>();
    spec->assignment = std::move(*record.mutable_assignment());
    spec->definition = std::make_shared<TaskDefinition>(std::move(*record.mutable_definition()));
    Task& task = Add(std::move(spec), std::move(*record.mutable_progress()));
    if (task.progress().acknowledged()) Retain(task);
  }
  RemoveExpired();
}

void TaskSet::NoteFound(std::vector<FoundTask> found, const std::string& instance_id) {
  for (FoundTask& task : found) {
    if (Find(task.id) != nullptr) continue;
    const std::string id = task.id;
    if (task.instance_id == instance_id && !task.IsRunning()) found_idle_.push_back(id);
    (task.instance_id == instance_id ? unadopted_ : leftovers_).emplace(id, std::move(task));
  }
  // The state folder is older than the containers, so it may have missed other tasks altogether.
  if (!unadopted_.empty()) ledger_.NoteGap(context_.clock.NowMicros());
}

absl::Status TaskSet::Assign(v1::Assignments& assignments) {
  if (absl::Status malformed = CheckAssignments(assignments); !malformed.ok()) return malformed;
  std::vector<std::shared_ptr<const TaskDefinition>> definitions;
  definitions.reserve(assignments.definitions_size());
  for (TaskDefinition& definition : *assignments.mutable_definitions()) {
    definitions.push_back(std::make_shared<TaskDefinition>(std::move(definition)));
  }
  const auto definition_of = [&](v1::Assignment& assignment) {
    const auto& common = definitions[assignment.definition()];
    const std::unique_ptr<berth::v1::TaskOverride> overrides(assignment.release_overrides());
    return overrides == nullptr
               ? common
               : std::make_shared<const TaskDefinition>(ApplyOverrides(*common, *overrides));
  };
  for (v1::Assignment& assignment : *assignments.mutable_tasks()) {
    // Take the secrets out first, because the assignment is saved to disk.
    const std::unique_ptr<v1::TaskSecrets> secrets(assignment.release_secrets());
    const std::string secrets_for = secrets == nullptr ? "" : assignment.task_id();
    if (Task* task = Find(assignment.task_id())) {
      if (assignment.stop()) task->Stop();
      task->SupplyImagePins(assignment);
      // The server has lost what it once acknowledged, as after a restore from a backup.
      if (task->progress().acknowledged()) task->ReportAgain();
      if (!assignment.stop() && !task->spec().assignment.has_definition()) {
        auto definition = definition_of(assignment);
        late_orders_[task->spec().id()] = {std::move(assignment), std::move(definition)};
        task->ReportAgain();
      }
    } else {
      auto definition = assignment.stop() ? nullptr : definition_of(assignment);
      Accept(std::move(assignment), std::move(definition));
    }
    if (secrets != nullptr) Find(secrets_for)->SupplySecrets(std::move(*secrets));
  }
  amid_full_set_ |= assignments.full();
  if (!assignments.more() && std::exchange(amid_full_set_, false)) AdoptUnassigned();
  return absl::OkStatus();
}

// A task that must not run is still created and then stopped, because stopping it removes anything
// that it left on the host.
void TaskSet::Accept(v1::Assignment assignment, std::shared_ptr<const TaskDefinition> definition) {
  auto spec = std::make_shared<TaskSpec>();
  spec->assignment = std::move(assignment);
  if (std::optional<v1::HeldTask> ended = ledger_.Find(spec->id())) {
    TakeFound(spec->id());
    spec->definition = std::make_shared<TaskDefinition>(std::move(*ended->mutable_outline()));
    v1::TaskProgress progress = Task::NewProgress(*spec, context_.boot_id);
    *progress.mutable_status() = std::move(*ended->mutable_status());
    Add(std::move(spec), std::move(progress));
    return;
  }
  const std::optional<FoundTask> found = TakeFound(spec->id());
  const bool may_start = definition != nullptr && !spec->assignment.started();
  if (definition == nullptr) {
    // Labels do not say whether a task has secrets, so none of its output may be quoted.
    spec->assignment.set_needs_secrets(found.has_value());
    definition =
        std::make_shared<TaskDefinition>(found ? StandInDefinition(*found) : TaskDefinition());
  }
  spec->definition = std::move(definition);
  Task& task = Add(spec, found ? AdoptedProgress(*spec, *found, may_start, context_.boot_id)
                               : Task::NewProgress(*spec, context_.boot_id));
  if (spec->assignment.stop()) {
    task.Stop();
  } else if (!may_start && (!found || found->containers.empty())) {
    task.Stop(v1::STOP_CAUSE_HOST_FAILURE, "The task had started, but its host has no trace of it");
  }
}

std::optional<FoundTask> TaskSet::TakeFound(const std::string& id) {
  for (FoundTasks* tasks : {&unadopted_, &leftovers_}) {
    if (auto found = tasks->extract(id)) return std::move(found.mapped());
  }
  return std::nullopt;
}

// These tasks are then reported like any other, and the server stops those that it has given up.
void TaskSet::AdoptUnassigned() {
  while (!unadopted_.empty()) {
    const FoundTask& found = unadopted_.begin()->second;
    v1::Assignment assignment;
    assignment.set_task_id(found.id);
    *assignment.mutable_gpus() = found.outline.gpus();
    if (found.outline.has_interface()) *assignment.mutable_interface() = found.outline.interface();
    assignment.set_service_name(found.outline.service_name());
    if (found.outline.has_membership())
      *assignment.mutable_membership() = found.outline.membership();
    Accept(std::move(assignment), nullptr);
  }
}

// A restored server learns of a task from the inventory, and only then assigns it. The stand-in has
// no health check and no probes, so under it the task would never count as healthy.
bool TaskSet::ReplaceStandIn(Task& task) {
  if (late_orders_.empty() || !task.IsAtRest()) return false;
  auto order = late_orders_.extract(task.spec().id());
  if (!order || task.phase() >= v1::PHASE_STOPPING) return false;
  const std::string& id = order.key();
  unadopted_.emplace(id, ContainersOf(task.spec(), task.progress().status()));
  owner_.OnForget(task);
  unreported_.erase(id);
  tasks_.erase(tasks_.find(id));
  // A container that the stand-in has given up must not be started after all.
  order.mapped().assignment.set_started(true);
  Accept(std::move(order.mapped().assignment), std::move(order.mapped().definition));
  return true;
}

Task& TaskSet::Add(std::shared_ptr<const TaskSpec> spec, v1::TaskProgress progress) {
  const absl::string_view id = spec->id();
  auto task = std::make_unique<Task>(context_, std::move(spec), std::move(progress));
  owner_.OnAdvanced(*task);
  return *tasks_.emplace(id, std::move(task)).first->second;
}

void TaskSet::StopAndRemoveAll() {
  removing_all_ = true;
  retention_.tasks = 0;
  reported_stopped_.clear();
  AdoptUnassigned();
  for (const auto& [id, task] : tasks_) {
    task->Stop();
    task->ReportAgain();
  }
  RemoveExpired();
}

void TaskSet::Advance() {
  std::vector<Task*> batch;
  while (!awake_.empty()) {
    batch.clear();
    batch.swap(awake_);
    for (Task* task : batch) {
      task->Advance();
      if (ReplaceStandIn(*task)) continue;
      owner_.OnAdvanced(*task);
      if (task->IsGone()) {
        Forget(*task);
      } else if (removing_all_) {
        if (task->phase() != v1::PHASE_STOPPED || task->progress().acknowledged()) continue;
        task->Acknowledge();
        task->Remove();
      } else if (task->HasUnreportedStatus()) {
        unreported_.emplace(task->spec().id(), task);
      }
    }
  }
}

void TaskSet::FillReport(v1::Report& report) {
  size_t bytes = 0;
  auto next = unreported_.begin();
  while (next != unreported_.end() && report.tasks_size() < kMaxReportTasks &&
         bytes < kMaxReportBytes) {
    Task& task = *next->second;
    if (task.HasUnreportedStatus() && task.phase() == v1::PHASE_STOPPED) {
      // A client that sees STOPPED expects to find all of the output.
      if (owner_.DelaysReport(task)) {
        ++next;
        continue;
      }
      if (!task.progress().acknowledged()) reported_stopped_.push_back(&task);
    }
    // A task that has changed again is skipped here, and returns to the set once it is saved.
    if (task.HasUnreportedStatus())
      bytes += (*report.add_tasks() = task.TakeStatusForReport()).ByteSizeLong();
    next = unreported_.erase(next);
  }
}

void TaskSet::Acknowledge() {
  if (reported_stopped_.empty()) return;
  for (Task* task : std::exchange(reported_stopped_, {})) {
    task->Acknowledge();
    Retain(*task);
  }
  RemoveExpired();
}

void TaskSet::ReportUnacknowledgedAgain() {
  reported_stopped_.clear();
  for (const auto& [id, task] : tasks_) {
    if (!task->progress().acknowledged()) task->ReportAgain();
  }
}

void TaskSet::FillHeartbeat(v1::Heartbeat& heartbeat) const {
  v1::UsageSamples samples;
  for (const auto& [id, task] : tasks_) task->AddSampleTo(samples);
  for (const GpuReading& gpu : context_.runtime.GpuReadings()) {
    AddGpuSample(gpu, /*idle=*/absl::ZeroDuration(), samples);
  }
  if (samples.tasks().empty() && samples.gpus().empty()) return;
  *heartbeat.mutable_usage() = std::move(samples);
}

std::vector<v1::HeldTask> TaskSet::Inventory() const {
  std::vector<v1::HeldTask> inventory;
  for (const auto& [id, task] : tasks_) {
    inventory.push_back(InventoryEntryOf(task->spec(), task->progress().status()));
  }
  for (const auto& [id, found] : unadopted_) inventory.push_back(InventoryEntryOf(found));
  return inventory;
}

bool TaskSet::KnowsOutcomesOfFound() {
  std::erase_if(found_idle_, [this](const std::string& id) {
    const Task* task = Find(id);
    if (task == nullptr) return !unadopted_.contains(id);
    return task->phase() == v1::PHASE_STOPPED ||
           std::ranges::count(task->progress().status().containers(), v1::PHASE_RUNNING,
                              &v1::ContainerStatus::phase) > 0;
  });
  return found_idle_.empty();
}

Task* TaskSet::Find(absl::string_view id) {
  const auto found = tasks_.find(id);
  return found == tasks_.end() ? nullptr : found->second.get();
}

bool TaskSet::HasUnacknowledged() const {
  return std::any_of(tasks_.begin(), tasks_.end(),
                     [](const auto& entry) { return !entry.second->progress().acknowledged(); });
}

void TaskSet::Retain(Task& task) {
  const absl::Time stopped = absl::FromUnixMicros(task.progress().status().execution_stopped_at());
  retained_.push_back({.task = &task, .until = stopped + retention_.time});
}

size_t TaskSet::RemoveOldest(size_t count) {
  const absl::Time now = context_.clock.Now();
  size_t removed = 0;
  auto next = retained_.begin();
  for (size_t seen = 0; next != retained_.end() && (seen < count || next->until <= now); ++seen) {
    if (!removing_all_ && owner_.DelaysRemoval(*next->task)) {
      ++next;
      continue;
    }
    next->task->Remove();
    next = retained_.erase(next);
    ++removed;
  }
  if (next != retained_.end()) expiry_.Set(next->until - now, [this] { RemoveExpired(); });
  return removed;
}

void TaskSet::Forget(Task& task) {
  const std::string& id = task.spec().id();
  owner_.OnForget(task);
  ledger_.Retire(task.spec(), task.progress().status());
  unreported_.erase(id);
  tasks_.erase(tasks_.find(id));
}

}  // namespace berth::agent
