#include "scheduler/jobs/attempt_controller.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "model/held_work.h"
#include "model/job_spec.h"
#include "scheduler/jobs/job_templates.h"
#include "scheduler/jobs/retry_rules.h"

namespace berth {
namespace {

using absl::StrCat;
using store::v1::JobAttempt;
using store::v1::JobTask;

TaskId IdOf(const JobTask& task) { return TaskId::FromBytes(task.id()).value_or(TaskId()); }

bool TimedOut(const Task& task) { return task.stop_cause.kind == StopCause::kRunTimeLimit; }

// A task that the server stopped may have started without its report having arrived.
bool NeverStarted(const Task& task) { return task.stop_cause.code() == StopCode::kFailedToStart; }

// Only its agent's report of its end can show that a task ran no container.
bool MayHaveRun(const Task& task) {
  return HasHappened(task.started_at) || !HasHappened(task.execution_stopped_at) ||
         std::ranges::any_of(task.containers, &agent::v1::ContainerStatus::has_exit_code);
}

bool HasRun(const JobTask& record) { return record.started_at() != 0 || record.has_exit_code(); }

bool IsEnding(const JobAttempt& attempt) {
  return attempt.cause() != JobAttempt::CAUSE_UNSPECIFIED;
}

// Only the first cause of an attempt's end counts.
void BeginToEnd(JobAttempt& attempt, JobAttempt::Cause cause, const std::string& reason) {
  if (IsEnding(attempt)) return;
  attempt.set_cause(cause);
  attempt.set_reason(reason);
}

// Returns the reason in Batch's words, because users' retry rules match on them, most often on
// "Host EC2*".
std::string ReasonOf(const Task& task) {
  if (TimedOut(task)) return "Job attempt duration exceeded timeout";
  const StopCause& cause = task.stop_cause;
  if (cause.kind != StopCause::kInstanceDeregistered) return cause.Text();
  return StopCause(StopCause::kHostFailure, cause.Text())
      .OnHost(task.placement->host->host_id)
      .Text();
}

// Corrects the cause of an attempt's end, now that one of its tasks is over.
void NoteEndedTask(const Task& task, int32_t node, const JobRun& run, JobAttempt& attempt) {
  if (!NeverStarted(task) && MayHaveRun(task)) return attempt.set_never_started(false);
  if (!attempt.timed_out()) return;
  // The time was spent in waiting for this task to start, so the job has not had it.
  const std::string& detail = attempt.tasks(node).container_reason();
  attempt.set_reason(detail.empty() ? StrCat("Its task on ", task.placement->host->host_id,
                                             " did not start before the timeout")
                                    : detail);
  attempt.set_timed_out(false);
  const auto has_ended = [](const JobTask& record) { return record.stopped_at() != 0; };
  attempt.set_never_started(std::ranges::count_if(attempt.tasks(), has_ended) == 1 &&
                            std::ranges::none_of(attempt.tasks(), HasRun));
  attempt.set_uncounted(
      std::ranges::none_of(task.containers, &agent::v1::ContainerStatus::cannot_start_anywhere) &&
      MayLeaveUncounted(run));
}

}  // namespace

void AttemptController::Begin(const Job& job, int32_t index, const ComputeEnvironment& environment,
                              std::vector<Placement> placements) {
  Adopt(job, index, environment, std::move(placements), {});
}

// If `ids` is empty, the tasks are new.
void AttemptController::Adopt(const Job& job, int32_t index, const ComputeEnvironment& environment,
                              std::vector<Placement> placements, const std::vector<TaskId>& ids) {
  const State& state = transaction_.state();
  const JobRun* earlier = jobs_.FindRun(job, index);
  const AttemptTemplates templates(state, job, index, environment,
                                   earlier ? earlier->attempts_size() + 1 : 1, placements);
  JobAttempt attempt;
  attempt.set_cluster(environment.cluster());
  attempt.set_main(templates.main_node());
  for (int32_t node = 0; node < std::ssize(placements); ++node) {
    const Placement& placement = placements[templates.PlacementIndexOf(node)];
    const Task& task =
        ids.empty() ? placers_.Create(templates.TemplateOf(node), transaction_.now(), placement)
                    : transaction_.AddTask(ids[node], templates.TemplateOf(node),
                                           transaction_.now(), placement);
    JobTask& record = *attempt.add_tasks();
    record.set_id(task.id.ToBytes());
    record.set_instance(task.placement->instance.ToBytes());
    if (job.needs->record.gang()) record.set_address(templates.AddressOf(node));
  }
  transaction_.jobs().UpdateRun(job, index,
                                [&](JobRun& run) { *run.add_attempts() = std::move(attempt); });
  transaction_.jobs().SetStatus(job, index, JobStatus::kStarting, transaction_.now());
}

void AttemptController::OnTaskChanged(const Task& task, std::optional<TaskLifecycle> /*before*/) {
  if (const JobElement* element = jobs_.FindElement(task.id))
    changed_.emplace(element->job->id, element->index);
}

void AttemptController::FollowChanges() {
  while (!changed_.empty()) {
    const auto [id, index] = *changed_.begin();
    Follow(*jobs_.FindJob(id), index);
  }
}

void AttemptController::GiveUpLost(int32_t& budget) {
  for (; budget > 0; --budget) {
    const std::optional<ElementId> element = lost_.Take(transaction_.now());
    if (!element) return;
    Follow(*jobs_.FindJob(element->first), element->second);
  }
}

void AttemptController::FollowTask(ElementId element, int32_t node, JobAttempt& attempt) {
  JobTask& record = *attempt.mutable_tasks(node);
  if (record.stopped_at() != 0) return;
  const absl::Time now = transaction_.now();
  const Task* task = transaction_.state().FindTask(IdOf(record));
  if (task == nullptr) {
    record.set_stopped_at(absl::ToUnixMicros(now));
    record.set_reason("The store has no record of its task");
    BeginToEnd(attempt, JobAttempt::CAUSE_TASK_STOPPED, record.reason());
    return;
  }
  const JobRun& run = *jobs_.FindRun(*jobs_.FindJob(element.first), element.second);
  bool over = task->status == TaskStatus::kStopped;
  if (!over && task->unreachable()) {
    // The task itself keeps its resources, and is stopped if its host comes back.
    const absl::Time limit = std::max(task->unreachable_at + lost_grace_, agents_back_at_);
    over = limit <= now;
    if (over) {
      const StopCause lost(StopCause::kJobInstanceLost, ShortDuration(lost_grace_));
      transaction_.StopTask(*task, lost);
      // The host may have died before the time ran out, so this does not count as a timeout.
      if (attempt.timed_out()) {
        attempt.set_reason(lost.OnHost(task->placement->host->host_id).Text());
        attempt.set_uncounted(MayLeaveUncounted(run));
      }
      attempt.set_timed_out(false);
    } else {
      lost_.Mark(element, limit);
    }
  }
  record.set_started_at(absl::ToUnixMicros(task->started_at));
  if (task->wanted()) return;
  if (over) {
    // A task that is found after a restore may have ended long before.
    const int64_t ended_at = absl::ToUnixMicros(task->execution_stopped_at);
    const bool is_old = ended_at != 0 && ended_at < transaction_.state().meta().restore().at();
    record.set_stopped_at(is_old ? ended_at : absl::ToUnixMicros(now));
    record.set_reason(ReasonOf(*task));
    record.set_stop_cause(task->stop_cause.kind);
    if (task->usage != nullptr) *record.mutable_usage() = *task->usage;
    for (const agent::v1::ContainerStatus& container : task->containers) {
      if (container.has_exit_code()) record.set_exit_code(container.exit_code());
      record.set_container_reason(container.reason());
    }
  }
  // A node other than the main one may exit without ending the attempt. If it is stopped from
  // outside, the attempt ends, because the other nodes would wait for it for ever.
  const bool unknown = task->stop_cause.kind == StopCause::kOutcomeUnknown;
  const bool exited = unknown || task->stop_cause.kind == StopCause::kEssentialContainerExited;
  if (!IsEnding(attempt) && (!exited || (node == attempt.main() && over))) {
    BeginToEnd(attempt,
               unknown ? JobAttempt::CAUSE_OUTCOME_UNKNOWN : JobAttempt::CAUSE_TASK_STOPPED,
               ReasonOf(*task));
    attempt.set_timed_out(TimedOut(*task));
    attempt.set_never_started(NeverStarted(*task) && std::ranges::none_of(attempt.tasks(), HasRun));
    const bool hosts_fault =
        task->stop_cause.is_hosts_doing() || placers_.host_health().MayBlameHost(*task);
    attempt.set_uncounted(hosts_fault && MayLeaveUncounted(run));
    attempt.set_succeeded(exited && record.has_exit_code() && record.exit_code() == 0);
  }
  if (over) NoteEndedTask(*task, node, run, attempt);
}

void AttemptController::Follow(const Job& job, int32_t index) {
  const ElementId element{job.id, index};
  const JobAttempt& stored = *OpenAttempt(*jobs_.FindRun(job, index));
  JobAttempt attempt = stored;
  lost_.Forget(element);
  FollowTask(element, attempt.main(), attempt);
  for (int32_t node = 0; node < attempt.tasks_size(); ++node) FollowTask(element, node, attempt);
  const store::v1::JobStop* stop = jobs_.FindStop(job, index);
  if (stop != nullptr && stop->terminate()) {
    BeginToEnd(attempt, JobAttempt::CAUSE_TERMINATED, stop->reason());
  }
  bool open = false;
  for (const JobTask& record : attempt.tasks()) {
    if (record.stopped_at() != 0) continue;
    open = true;
    if (!IsEnding(attempt)) continue;
    transaction_.StopTask(*transaction_.state().FindTask(IdOf(record)),
                          {StopCause::kJobEnding, attempt.reason()});
  }
  changed_.erase(element);
  const absl::Time now = transaction_.now();
  if (!open) {
    attempt.set_stopped_at(
        std::ranges::max_element(attempt.tasks(), {}, &JobTask::stopped_at)->stopped_at());
  }
  if (attempt.SerializeAsString() != stored.SerializeAsString()) {
    transaction_.jobs().UpdateRun(
        job, index, [&](JobRun& run) { *run.mutable_attempts()->rbegin() = attempt; });
  }
  if (!open) {
    Conclude(job, index, attempt);
  } else if (attempt.tasks(attempt.main()).started_at() != 0) {
    transaction_.jobs().SetStatus(job, index, JobStatus::kRunning, now);
  }
}

void AttemptController::Conclude(const Job& job, int32_t index, const JobAttempt& attempt) {
  JobTransaction& jobs = transaction_.jobs();
  const store::v1::JobStop* stop = jobs_.FindStop(job, index);
  // An attempt whose outcome is not known may have succeeded, so the element never runs again. It
  // stays PENDING only while scheduling is paused, in case a host reports a later attempt.
  const bool goes_on =
      !attempt.succeeded() && stop == nullptr &&
      (attempt.cause() == JobAttempt::CAUSE_OUTCOME_UNKNOWN
           ? transaction_.state().scheduling_paused()
           : MayRetry(JobSpec::Of(jobs_, job).retry(), *jobs_.FindRun(job, index)));
  if (!goes_on) {
    jobs.End(job, index, JobRun::CAUSE_ATTEMPT, attempt.reason());
  } else {
    const bool held = IsHeld(transaction_.state(), job, index);
    jobs.SetStatus(job, index, held ? JobStatus::kPending : JobStatus::kRunnable,
                   transaction_.now());
  }
}

}  // namespace berth
