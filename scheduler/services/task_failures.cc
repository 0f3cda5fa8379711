#include "scheduler/services/task_failures.h"

#include <cstdint>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "model/task_failure.h"
#include "scheduler/services/health_monitor.h"

namespace berth {
namespace {

// A task that has run for longer than this before it exits is replaced at once.
constexpr absl::Duration kShortLife = absl::Minutes(1);

bool IsOfPrimary(const ServiceTasks& tasks, const Task& task) {
  return task.task_template->record.deployment() == tasks.service.record.primary();
}

bool HasRunFor(const Task& task, absl::Duration time, absl::Time now) {
  return HasHappened(task.started_at) && now - task.started_at >= time;
}

CrashLoopBackoff& BackoffOn(ServiceTasks& tasks, const Instance& instance) {
  return tasks.service.daemon() ? tasks.host_backoffs[instance.ordinal] : tasks.backoff;
}

std::string FailureText(const Task& task, const StopCause& cause) {
  return absl::StrCat("task ", task.id.Short(), " on ", task.placement->host->host_id, ": ",
                      absl::StripSuffix(cause.Text(), "."));
}

// A daemon is tried on the same host again and again, so its failures there say nothing new as long
// as it runs on at least as many hosts as it fails on.
bool DaemonStartsElsewhere(const ServiceTasks& tasks, const Task& task, const Instance& instance) {
  if (!tasks.service.daemon() || task.stop_cause.code() != StopCode::kFailedToStart) return false;
  const int32_t failing = static_cast<int32_t>(tasks.host_backoffs.size()) +
                          (tasks.host_backoffs.contains(instance.ordinal) ? 0 : 1);
  return tasks.CountsOf(tasks.service.record.primary()).running >= failing;
}

void CountFailure(ServiceTasks& tasks, const Task& task, const Instance& instance,
                  const StopCause& cause, absl::Time now) {
  ServiceTasks::UnreportedFailures& failures = tasks.failures;
  ++failures.count;
  if (tasks.HasBeenReady(task) && !HasRunFor(task, kFlappingWindow, now)) ++failures.relapses;
  failures.last = FailureText(task, cause);
  BackoffOn(tasks, instance).OnFailure(now, failures.last);
  // A replica that fails after it has started shows that hosts are not what holds its service up.
  if (!tasks.service.daemon() && HasHappened(task.started_at)) tasks.blamed_instances.clear();
}

}  // namespace

bool WasDroppedAtOnce(const Task& task, absl::Time now) {
  return task.stop_cause.kind == StopCause::kHostFailure && !HasRunFor(task, kShortLife, now);
}

void NoteUnhealthyTask(ServiceTasks& tasks, const Task& task, const Instance& instance,
                       absl::Time now) {
  if (!tasks.failures.event) tasks.failures.event = UnhealthyEvent(task);
  if (!IsOfPrimary(tasks, task)) return;
  if (tasks.HasBeenReady(task) && HasRunFor(task, kFlappingWindow, now))
    BackoffOn(tasks, instance) = {};
  CountFailure(tasks, task, instance, UnhealthyCause(task), now);
}

void NoteEndedTask(ServiceTasks& tasks, const Task& task, const Instance& instance,
                   bool host_at_fault, absl::Time now) {
  if (!tasks.failures.event) {
    tasks.failures.event = {.kind = ServiceEvent::kTaskEnded,
                            .tasks = {task.id},
                            .place = instance.host_id,
                            .detail = task.stop_cause.Text()};
  }
  // An unhealthy task has been counted already.
  if (!IsOfPrimary(tasks, task) || HasHappened(task.unhealthy_at)) return;
  if (!host_at_fault && !DaemonStartsElsewhere(tasks, task, instance)) {
    if (task.stop_cause.code() == StopCode::kEssentialContainerExited &&
        HasRunFor(task, kShortLife, now)) {
      BackoffOn(tasks, instance) = {};
    }
    return CountFailure(tasks, task, instance, task.stop_cause, now);
  }
  // The replacement goes elsewhere if it can. A task that was created after the host had failed
  // shows that it cannot, and launches must then be spaced out, as a daemon's always are.
  const uint64_t first_blamed =
      tasks.blamed_instances.try_emplace(instance.id, task.stop_ordinal).first->second;
  if (tasks.service.daemon() || task.ordinal > first_blamed)
    BackoffOn(tasks, instance).OnFailure(now, FailureText(task, task.stop_cause));
}

}  // namespace berth
