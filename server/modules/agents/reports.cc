#include "server/modules/agents/reports.h"

#include <algorithm>
#include <memory>

#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "base/text.h"
#include "model/job_state.h"
#include "model/restore.h"
#include "model/task_failure.h"
#include "protocol/host_defaults.h"

namespace berth::agents {
namespace {

constexpr size_t kMaxReasonBytes = 1024;
constexpr size_t kMaxLineBytes = 256;
// The time allowed for the stop orders to reach the host, and for its reports to come back.
constexpr absl::Duration kInterruptionMargin = absl::Seconds(5);

TaskStatus StatusFor(agent::v1::Phase phase) {
  switch (phase) {
    case agent::v1::PHASE_RUNNING:
      return TaskStatus::kRunning;
    case agent::v1::PHASE_STOPPING:
      return TaskStatus::kStopping;
    case agent::v1::PHASE_STOPPED:
      return TaskStatus::kStopped;
    default:
      return TaskStatus::kPending;
  }
}

using Containers = std::vector<agent::v1::ContainerStatus>;

Containers ContainersIn(const agent::v1::TaskStatus& status, const Task& task) {
  if (status.containers_size() != task.task_template->definition->container_definitions_size()) {
    return task.containers;
  }
  Containers containers(status.containers().begin(), status.containers().end());
  for (agent::v1::ContainerStatus& container : containers) {
    if (!container.reason().empty())
      container.set_reason(Excerpt(container.reason(), kMaxReasonBytes));
    if (!container.probe_failure().empty())
      container.set_probe_failure(Excerpt(container.probe_failure(), kMaxLineBytes));
    if (!container.health_output().empty())
      container.set_health_output(Excerpt(container.health_output(), kMaxLineBytes));
    if (!container.last_line().empty())
      container.set_last_line(Excerpt(container.last_line(), kMaxLineBytes));
    if (container.runtime_id().size() > kMaxReasonBytes) container.clear_runtime_id();
    if (container.image_digest().size() > kMaxReasonBytes) container.clear_image_digest();
  }
  return containers;
}

// An agent says this of a task that it is told may have run, and of which it has no record.
bool IsUntraced(const agent::v1::TaskStatus& status) {
  return status.stop_cause() == agent::v1::STOP_CAUSE_HOST_FAILURE && status.pull_started_at() == 0;
}

// A job's task that was on its way to its host at the backup may never have arrived. Only the
// host's inventory says whether its ledger would have the task otherwise.
bool AwaitsInventory(const State& state, const Task& task) {
  const Instance& host = *state.FindInstance(task.placement->instance);
  return host.owes_outcomes && host.unaccounted && WasPlacedBeforeRestore(state, task) &&
         task.status == TaskStatus::kPending && !HasHappened(task.pull_started_at) &&
         state.jobs().FindElement(task.id) != nullptr;
}

// The agent's own words are only shown: its typed cause decides the kind.
StopCause CauseOf(const State& state, const Task& task, const agent::v1::TaskStatus& status,
                  const Containers& containers) {
  if (IsUntraced(status) && WasPlacedBeforeRestore(state, task)) return StopCause::kOutcomeUnknown;
  // A server ordered this stop, and a restore has lost why. A user may have ended the work.
  if (status.stop_cause() == agent::v1::STOP_CAUSE_UNSPECIFIED &&
      state.FindInstance(task.placement->instance)->owes_outcomes) {
    return StopCause::kOutcomeUnknown;
  }
  const std::string words = status.stop_reason().empty()
                                ? "The agent stopped the task"
                                : Excerpt(status.stop_reason(), kMaxReasonBytes);
  switch (status.stop_cause()) {
    case agent::v1::STOP_CAUSE_FAILED_TO_START:
      return {StopCause::kFailedToStart, words};
    case agent::v1::STOP_CAUSE_ENGINE_UNAVAILABLE:
      return {StopCause::kEngineUnavailable, words};
    case agent::v1::STOP_CAUSE_STORAGE_EXCEEDED:
      return {StopCause::kStorageExceeded, words};
    case agent::v1::STOP_CAUSE_ESSENTIAL_EXITED:
      return ExitCause(task, containers);
    default:
      return {StopCause::kHostFailure, words};
  }
}

bool Same(const Containers& left, const Containers& right) {
  return std::ranges::equal(left, right, [](const auto& one, const auto& other) {
    return one.SerializeAsString() == other.SerializeAsString();
  });
}

// Returns the longest that a task can take to stop. Containers with dependencies stop one after
// another, and the rest stop in parallel.
absl::Duration TimeToStop(const Task& task) {
  absl::Duration in_turn;
  absl::Duration together;
  for (const v1::ContainerDefinition& container :
       task.task_template->definition->container_definitions()) {
    const absl::Duration timeout = container.has_stop_timeout()
                                       ? absl::Seconds(container.stop_timeout())
                                       : kDefaultStopTimeout;
    if (container.depends_on().empty() && container.links().empty()) {
      together = std::max(together, timeout);
    } else {
      in_turn += timeout;
    }
  }
  return in_turn + together;
}

// Returns the longest that all tasks can take to stop. Daemons stop after the other tasks.
absl::Duration TimeToEmpty(const Instance& instance) {
  absl::Duration work;
  absl::Duration daemons;
  for (const auto& [ordinal, task] : instance.tasks) {
    absl::Duration& longest = task->task_template->daemon() ? daemons : work;
    longest = std::max(longest, TimeToStop(*task));
  }
  return work + daemons + kInterruptionMargin;
}

}  // namespace

void ApplyTaskStatus(Transaction& transaction, const Task& task,
                     const agent::v1::TaskStatus& status) {
  const TaskStatus reported = StatusFor(status.phase());
  if (reported < task.status) return;
  if (IsUntraced(status) && AwaitsInventory(transaction.state(), task)) return;
  Containers containers = ContainersIn(status, task);
  if (reported == task.status && Same(containers, task.containers) &&
      HasHappened(task.pull_started_at) == (status.pull_started_at() != 0) &&
      HasHappened(task.pull_stopped_at) == (status.pull_stopped_at() != 0)) {
    return;
  }

  // The host's clock may be wrong, but it cannot have done anything before the task was placed, or
  // after the report arrived.
  const absl::Time now = transaction.now();
  // While the engine's time is ahead of the wall clock, it is probably as far ahead of the host's.
  const absl::Duration lead = std::max(transaction.clock_offset(), absl::ZeroDuration());
  const auto note = [&](absl::Time& moment, int64_t micros) {
    if (HasHappened(moment) || micros == 0) return;
    moment = std::min(std::max(absl::FromUnixMicros(micros) + lead, task.placed_at), now);
  };
  const bool ends_itself = reported >= TaskStatus::kStopping && task.wanted();
  if (ends_itself) {
    transaction.StopTask(task, CauseOf(transaction.state(), task, status, containers));
  }
  transaction.UpdateTask(task, [&](Task& changed) {
    changed.status = std::min(reported, TaskStatus::kStopping);
    const bool awaited_answer = changed.probe() == agent::v1::PROBE_STATE_WAITING;
    changed.containers = std::move(containers);
    if (awaited_answer != (changed.probe() == agent::v1::PROBE_STATE_WAITING))
      changed.probe_changed_at = now;
    if (changed.ready()) changed.unhealthy_at = absl::Time();
    if (reported >= TaskStatus::kStopping) changed.deactivating = false;
    note(changed.pull_started_at, status.pull_started_at());
    note(changed.pull_stopped_at, status.pull_stopped_at());
    note(changed.started_at, status.started_at());
    note(changed.execution_stopped_at, status.execution_stopped_at());
    if (reported == TaskStatus::kRunning) note(changed.started_at, absl::ToUnixMicros(now));
    if (reported == TaskStatus::kStopped && status.has_usage()) {
      changed.usage = std::make_shared<const v1::UsageSummary>(status.usage());
    }
  });
  if (reported == TaskStatus::kStopped) transaction.EndTask(task);
}

void ApplyInterruption(Transaction& transaction, const Instance& instance, absl::Duration notice) {
  const absl::Time now = transaction.now();
  Drain drain = instance.drain.value_or(Drain{.started_at = now});
  const absl::Time deadline = std::max(now, now + notice - TimeToEmpty(instance));
  const bool forced_sooner =
      drain.force && HasHappened(drain.deadline) && drain.deadline <= deadline;
  if (forced_sooner && drain.interrupted) return;
  if (!forced_sooner) drain.deadline = deadline;
  drain.force = drain.interrupted = true;
  Log(LogLevel::kWarning, "instance has an interruption notice",
      {{"host", instance.host_id}, {"in", ShortDuration(std::max(notice, absl::ZeroDuration()))}});
  transaction.UpdateInstance(instance, [&](Instance& changed) {
    changed.drain = drain;
    changed.drain_abandoned_at = absl::Time();
  });
}

void ApplyDiskShortage(Transaction& transaction, const Instance& instance,
                       absl::string_view shortage) {
  const std::string words = Excerpt(shortage, kMaxReasonBytes);
  if (words == instance.disk_shortage) return;
  if (!instance.short_of_disk()) {
    Log(LogLevel::kWarning, "instance is short of disk",
        {{"host", instance.host_id}, {"reason", words}});
  }
  transaction.UpdateInstance(instance, [&](Instance& changed) { changed.disk_shortage = words; });
}

void ApplyEngineProblem(Transaction& transaction, const Instance& instance,
                        absl::string_view problem) {
  const std::string words = Excerpt(problem, kMaxReasonBytes);
  if (words == instance.engine_problem) return;
  if (instance.engine_problem.empty()) {
    Log(LogLevel::kWarning, "instance cannot use its container engine",
        {{"host", instance.host_id}, {"reason", words}});
  }
  transaction.UpdateInstance(instance, [&](Instance& changed) { changed.engine_problem = words; });
}

void ApplyUnstoredOutput(Transaction& transaction, const Instance& instance, bool has_some) {
  if (has_some == instance.has_unstored_output) return;
  transaction.UpdateInstance(instance,
                             [&](Instance& changed) { changed.has_unstored_output = has_some; });
}

void ApplyGpuFault(Transaction& transaction, const Instance& instance,
                   const agent::v1::GpuFault& fault) {
  const Gpu* gpu = instance.FindGpu(fault.gpu_id());
  if (gpu == nullptr || !gpu->fault.empty()) return;
  const std::string reason = fault.reason().empty() ? "the driver reported a fault"
                                                    : Excerpt(fault.reason(), kMaxReasonBytes);
  Log(LogLevel::kWarning, "GPU failed",
      {{"host", instance.host_id}, {"gpu", gpu->id}, {"reason", reason}});
  transaction.UpdateInstance(instance, [&](Instance& changed) {
    std::ranges::find(changed.gpus, fault.gpu_id(), &Gpu::id)->fault = reason;
  });
  for (const auto& [ordinal, task] : instance.tasks) {
    if (std::ranges::count(task->placement->gpus, fault.gpu_id(), &GpuGrant::gpu_id) == 0) continue;
    transaction.StopTask(*task, {StopCause::kGpuFailed, fault.gpu_id(), instance.host_id, reason});
  }
}

}  // namespace berth::agents
