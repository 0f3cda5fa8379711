#include "cli/wait/job_wait.h"

#include <optional>

#include "absl/strings/ascii.h"
#include "base/waiting.h"
#include "cli/client/batch_resources.h"
#include "cli/client/outage_retrier.h"
#include "cli/framework/signals.h"
#include "cli/output/job_format.h"
#include "cli/output/terminal.h"
#include "cli/wait/output_copier.h"
#include "cli/wait/poll.h"
#include "cli/wait/wait_reason_reporter.h"

namespace berth::cli {
namespace {

bool HasEnded(const v1::JobDetail& job) {
  return job.status() == "SUCCEEDED" || job.status() == "FAILED";
}

bool IsArray(const v1::JobDetail& job) { return job.array_properties().has_size(); }

// An array stays PENDING while its children run, so its children's statuses decide.
bool IsJobWaiting(const v1::JobDetail& job) {
  if (!IsArray(job)) return job.status() == "PENDING" || job.status() == "RUNNABLE";
  const auto& children = job.array_properties().status_summary();
  return !HasEnded(job) && std::ranges::none_of(children, [](const auto& count) {
    return count.second > 0 && (count.first == "STARTING" || count.first == "RUNNING");
  });
}

std::string JobProgress(const v1::JobDetail& job) {
  const std::string status = absl::AsciiStrToLower(job.status());
  if (IsArray(job)) {
    return absl::StrCat(Title(job), HasEnded(job) ? " " + status : "", ": ",
                        FormatChildCounts(job.array_properties()));
  }
  if (!HasEnded(job)) {
    return absl::StrCat(
        Title(job), " is ", status,
        job.attempts().empty() ? "" : absl::StrCat(", for attempt ", job.attempts_size() + 1));
  }
  if (status == "succeeded") return Title(job) + " succeeded";
  const v1::AttemptContainerDetail& last = job.attempts().empty()
                                               ? v1::AttemptContainerDetail::default_instance()
                                               : job.attempts().rbegin()->container();
  return absl::StrCat(Title(job), " failed: ", FormatEnd(last, job.status_reason()));
}

// Shows the output of a job's attempts in order, and why each one that was retried had failed.
class AttemptOutput {
 public:
  explicit AttemptOutput(const Arguments& arguments) : arguments_(arguments) {}

  bool following() const { return output_.has_value(); }

  // Starts copying the output of the running attempt. It does nothing if `task` is empty.
  void Follow(const std::string& task) {
    if (!task.empty()) output_.emplace(arguments_, task, /*label_lines=*/false);
  }

  void ShowEnded(const v1::JobDetail& job, const std::stop_token& stop) {
    for (; shown_ < job.attempts_size(); ++shown_) {
      const v1::AttemptDetail& attempt = job.attempts(shown_);
      if (!output_ && (attempt.has_started_at() || attempt.container().has_exit_code())) {
        Follow(attempt.container().task_arn());
      }
      if (output_) output_->Finish(stop);
      output_.reset();
      if (HasEnded(job) && shown_ + 1 == job.attempts_size()) continue;
      PrintNote("Attempt ", shown_ + 1,
                " failed: ", FormatEnd(attempt.container(), attempt.status_reason()));
    }
  }

 private:
  const Arguments& arguments_;
  int shown_ = 0;
  std::optional<OutputCopier> output_;
};

std::string RunningTask(ApiClient& client, const v1::JobDetail& job, const std::stop_token& stop) {
  if (job.status() != "RUNNING") return "";
  const std::string node = MainNodeOf(job);
  if (node.empty()) return job.container().task_arn();
  // An error is ignored here. If it lasts, the next poll reports it.
  const auto main = DescribeJob(client, node, stop);
  const bool same_attempt = main.ok() && main->attempts_size() == job.attempts_size();
  return same_attempt && main->status() == "RUNNING" ? main->container().task_arn() : "";
}

int FailureCode(int32_t exit_code) {
  return exit_code > 0 && exit_code <= 255 ? exit_code : kNoContainerCode;
}

CommandResult JobExitCode(ApiClient& client, const v1::JobDetail& job) {
  if (job.status() == "SUCCEEDED") return kSuccess;
  if (!IsArray(job)) {
    return FailureCode(job.attempts().empty() ? 0
                                              : job.attempts().rbegin()->container().exit_code());
  }
  v1::ListJobsRequest request;
  request.set_array_job_id(job.job_id());
  request.set_job_status("FAILED");
  ASSIGN_OR_RETURN(const auto failed, ListJobs(client, request, 1));
  if (failed.job_summary_list().empty()) return kNoContainerCode;
  const v1::JobSummary& first = failed.job_summary_list(0);
  PrintNote("The first child that failed is ", ShortJobId(first.job_id()), ": ",
            FormatEnd(first.container(), first.status_reason()));
  return FailureCode(first.container().exit_code());
}

}  // namespace

CommandResult WaitForJob(const Arguments& arguments, ApiClient& client, const std::string& id) {
  const std::stop_token stop = StopOnSignal();
  OutageRetrier outage;
  WaitReasonReporter reasons;
  AttemptOutput attempts(arguments);
  std::string shown;
  absl::Duration poll = kPollBackoff.first;
  do {
    const absl::StatusOr<v1::JobDetail> job = DescribeJob(client, id, stop);
    if (outage.ShouldRetry(job.status(), stop)) continue;
    if (stop.stop_requested()) break;
    RETURN_IF_ERROR(job.status());
    outage.End();

    attempts.ShowEnded(*job, stop);
    const std::string progress = JobProgress(*job);
    // An array's counts may change constantly, so a change in them does not speed up the polling.
    poll = progress == shown || IsArray(*job) ? kPollBackoff.After(poll) : kPollBackoff.first;
    if (progress != shown) PrintNote(progress);
    shown = progress;
    if (HasEnded(*job)) {
      v1::DescribeJobsResponse response;
      *response.add_jobs() = *job;
      PrintIfJson(arguments, response);
      return JobExitCode(client, *job);
    }
    if (!attempts.following()) attempts.Follow(RunningTask(client, *job, stop));
    if (IsJobWaiting(*job)) reasons.Update(client, job->job_arn(), stop);
  } while (Sleep(poll, stop));
  PrintNote("No longer waiting; the job was not stopped. `berth job terminate ", ShortJobId(id),
            "` ends it.");
  return kInterrupted;
}

}  // namespace berth::cli
