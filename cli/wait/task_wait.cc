#include "cli/wait/task_wait.h"

#include <map>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "base/waiting.h"
#include "cli/client/outage_retrier.h"
#include "cli/framework/signals.h"
#include "cli/output/format.h"
#include "cli/output/terminal.h"
#include "cli/wait/output_copier.h"
#include "cli/wait/poll.h"
#include "cli/wait/wait_reason_reporter.h"

namespace berth::cli {
namespace {

bool HasStopped(const v1::Task& task) { return task.last_status() == "STOPPED"; }

bool IsTaskWaiting(const v1::Task& task) {
  return task.container_instance_arn().empty() && !HasStopped(task);
}

bool MayHaveOutput(const v1::Task& task) {
  return std::any_of(task.containers().begin(), task.containers().end(), [](const auto& container) {
    return container.last_status() == "RUNNING" || container.has_exit_code();
  });
}

std::string TaskProgress(const v1::Task& task) {
  const std::string state = DisplayState(task);
  const std::string name = Title(task);
  const std::string& host = task.ec2_instance_id();
  if (state == "STOPPED") return absl::StrCat(name, " stopped: ", FormatEnd(task));
  if (host.empty()) return name + " is waiting for room";
  if (state == "PENDING" && task.has_pull_started_at() && !task.has_pull_stopped_at()) {
    return absl::StrCat(name, " is pulling its images on ", host);
  }
  const bool starting = state == "PENDING" || state == "PROVISIONING";
  return absl::StrCat(name, " is ", starting ? "starting" : absl::AsciiStrToLower(state), " on ",
                      host);
}

std::string TaskProgress(const Repeated<v1::Task>& tasks) {
  if (tasks.size() == 1) return TaskProgress(tasks[0]);
  std::map<std::string, int> counts;
  for (const v1::Task& task : tasks) ++counts[absl::AsciiStrToLower(DisplayState(task))];
  const auto count = [](std::string* out, const auto& entry) {
    absl::StrAppend(out, WithCommas(entry.second), " ", entry.first);
  };
  return absl::StrCat(Counted(tasks.size(), "task"), ": ", absl::StrJoin(counts, ", ", count));
}

int TaskExitCode(const v1::Task& task, const std::string& container_name) {
  const v1::Container* decider = ContainerThatEndedTask(task);
  for (const v1::Container& container : task.containers()) {
    if (container.name() == container_name) decider = &container;
  }
  if (decider == nullptr || !decider->has_exit_code()) return kNoContainerCode;
  // A program that exits with 0 because it was asked to stop has not finished its work.
  const bool cut_short = task.stop_code() != "EssentialContainerExited";
  const int code = decider->exit_code();
  return (code == 0 && cut_short) || code < 0 || code > 255 ? kNoContainerCode : code;
}

int TaskExitCode(const Repeated<v1::Task>& tasks, const std::string& container) {
  for (const v1::Task& task : tasks) {
    const int code = TaskExitCode(task, container);
    if (code == kSuccess) continue;
    if (tasks.size() > 1) PrintNote("The first to fail: ", TaskProgress(task));
    return code;
  }
  return kSuccess;
}

absl::StatusOr<v1::DescribeTasksResponse> DescribeThroughOutages(
    ApiClient& client, const std::vector<std::string>& ids, const std::stop_token& stop) {
  OutageRetrier outage;
  while (true) {
    auto response = client.CallForAll<v1::DescribeTasksResponse>(
        v1::DescribeTasksRequest(), &v1::DescribeTasksRequest::mutable_tasks, ids, stop);
    if (outage.ShouldRetry(response.status(), stop)) continue;
    RETURN_IF_ERROR(response.status());
    outage.End();
    if (response->failures().empty()) return response;
    return absl::NotFoundError(absl::StrCat("the server no longer knows task ",
                                            ShortId(response->failures(0).arn()),
                                            "; was it started on another --data-dir?"));
  }
}

}  // namespace

CommandResult WaitForTasks(const Arguments& arguments, ApiClient& client,
                           const std::vector<std::string>& ids, const std::string& container,
                           const v1::Explanation& already_shown) {
  const std::stop_token stop = StopOnSignal();
  WaitReasonReporter reasons(already_shown);
  std::optional<OutputCopier> output;
  std::string shown;
  const absl::Duration shortest_poll =
      ids.size() > kPageSize ? kPollBackoff.longest : kPollBackoff.first;
  absl::Duration poll = shortest_poll;
  do {
    const auto response = DescribeThroughOutages(client, ids, stop);
    if (stop.stop_requested()) break;
    RETURN_IF_ERROR(response.status());
    const Repeated<v1::Task>& tasks = response->tasks();
    const bool finished = std::all_of(tasks.begin(), tasks.end(), HasStopped);
    const std::string progress = TaskProgress(tasks);

    poll = progress == shown ? kPollBackoff.After(poll) : shortest_poll;
    if (progress != shown && !finished) PrintNote(progress);
    shown = progress;
    if (!output && tasks.size() == 1 && MayHaveOutput(tasks[0]))
      output.emplace(arguments, tasks[0].task_arn(), tasks[0].containers_size() > 1);
    const auto waiting = std::ranges::find_if(tasks, IsTaskWaiting);
    if (waiting != tasks.end()) reasons.Update(client, waiting->task_arn(), stop);
    if (!finished) continue;

    if (output) output->Finish(stop);
    PrintNote(progress);
    PrintIfJson(arguments, *response);
    return TaskExitCode(tasks, container);
  } while (Sleep(poll, stop));

  if (ids.size() == 1) {
    PrintNote("No longer waiting; the task was not stopped. `berth task stop ", ShortId(ids[0]),
              "` stops it.");
  } else {
    PrintNote("No longer waiting; the tasks were not stopped. `berth task stop` stops them.");
  }
  return kInterrupted;
}

}  // namespace berth::cli
