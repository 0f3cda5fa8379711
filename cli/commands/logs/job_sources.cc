#include <map>

#include "base/waiting.h"
#include "cli/client/batch_resources.h"
#include "cli/client/outage_retrier.h"
#include "cli/commands/logs/log_sources.h"
#include "cli/output/job_format.h"
#include "cli/output/terminal.h"

namespace berth::cli {
namespace {

constexpr size_t kJobsPerDescribe = 100;
constexpr absl::Duration kPollInterval = absl::Milliseconds(500);
// A large array costs the server more to list, so it is asked less often.
constexpr absl::Duration kPollIntervalPerChild = absl::Milliseconds(1);

bool JobHasEnded(const std::string& status) { return status == "SUCCEEDED" || status == "FAILED"; }
bool IsPlaced(const std::string& status) { return status == "STARTING" || status == "RUNNING"; }

// Returns the task of each attempt, oldest first.
std::vector<std::string> TasksOfJob(const v1::JobDetail& job) {
  std::vector<std::string> tasks;
  for (const auto& attempt : job.attempts()) tasks.push_back(attempt.container().task_arn());
  // A node can end before its attempt does, so its task may be missing from the attempts.
  const std::string& present = job.container().task_arn();
  if (!present.empty() && std::ranges::count(tasks, present) == 0) tasks.push_back(present);
  return tasks;
}

// Finds the tasks of a job's attempts, and adds them to a reader. A "part" is a child of an array
// or a node of a multi-node job.
class JobLogSources {
 public:
  JobLogSources(const Arguments& arguments, ApiClient& client, const std::string& arn,
                LogReader& reader)
      : arguments_(arguments), client_(client), arn_(arn), reader_(reader) {}

  absl::Status AddAll() {
    RETURN_IF_ERROR(Poll());
    has_polled_ = true;
    const bool follows = arguments_.Has("--follow") && !JobHasEnded(job_.status());
    if (most_attempts_ == 0) {
      PrintNote(Title(job_),
                follows ? " has not started; waiting for it."
                        : absl::StrCat(" has not started, so it has no output. `berth explain ",
                                       ShortJobId(arn_), "` says why."));
    }
    for (OutageRetrier outage; follows && !IsOver();) {
      Sleep(kPollInterval + kPollIntervalPerChild * job_.array_properties().size(), {});
      absl::Status polled = Poll();
      while (!polled.ok() && outage.ShouldRetry(polled, {})) polled = Poll();
      RETURN_IF_ERROR(polled);
      outage.End();
    }
    if (most_attempts_ == 0 || most_attempts_ >= OnlyAttempt()) return absl::OkStatus();
    return absl::NotFoundError(absl::StrCat("--attempt: ", Title(job_), " has had only ",
                                            Counted(most_attempts_, "attempt")));
  }

 private:
  struct Part {
    int attempts = 0;  // How many attempts have been added or skipped.
    bool has_ended = false;
  };

  // Returns the attempt that --attempt selects, or 0 if the flag is absent.
  int OnlyAttempt() const { return arguments_.Integer("--attempt"); }
  bool IsArray() const { return job_.array_properties().has_size(); }
  bool HasParts() const { return IsArray() || !MainNodeOf(job_).empty(); }
  bool IsOver() const {
    return JobHasEnded(job_.status()) ||
           (OnlyAttempt() > 0 && !IsArray() && most_attempts_ >= OnlyAttempt());
  }

  absl::Status Poll() {
    ASSIGN_OR_RETURN(job_, DescribeJob(client_, arn_));
    if (HasParts()) {
      ASSIGN_OR_RETURN(const std::vector<std::string> ids, PartsToDescribe());
      ASSIGN_OR_RETURN(const auto described,
                       client_.CallForAll<v1::DescribeJobsResponse>(
                           v1::DescribeJobsRequest(), &v1::DescribeJobsRequest::mutable_jobs, ids,
                           {}, kJobsPerDescribe));
      for (const v1::JobDetail& part : described.jobs()) RETURN_IF_ERROR(AddAttempts(part));
    } else {
      RETURN_IF_ERROR(AddAttempts(job_));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<std::string>> PartsToDescribe() {
    v1::ListJobsRequest request;
    request.set_all_statuses(true);
    *(IsArray() ? request.mutable_array_job_id() : request.mutable_multi_node_job_id()) =
        job_.job_id();
    ASSIGN_OR_RETURN(const auto listed, ListJobs(client_, request, INT32_MAX));
    std::vector<std::string> ids;
    for (const v1::JobSummary& part : listed.job_summary_list()) {
      const bool may_have_run = IsPlaced(part.status()) || JobHasEnded(part.status()) ||
                                (part.status() == "RUNNABLE" && !has_polled_);
      if (may_have_run && !parts_[part.job_id()].has_ended) ids.push_back(part.job_id());
    }
    return ids;
  }

  absl::Status AddAttempts(const v1::JobDetail& job) {
    const std::vector<std::string> tasks = TasksOfJob(job);
    const int count = static_cast<int>(tasks.size());
    const std::string id = ShortJobId(job.job_id());
    Part& part = parts_[job.job_id()];
    // Only a child ends for good. A node runs again when its job is retried.
    part.has_ended = IsArray() && JobHasEnded(job.status());
    most_attempts_ = std::max(most_attempts_, count);
    for (int attempt = std::exchange(part.attempts, count) + 1; attempt <= count; ++attempt) {
      const bool is_one_of_many = has_polled_ || reader_.wants_all();
      if (OnlyAttempt() > 0 ? attempt != OnlyAttempt() : attempt < count && !is_one_of_many)
        continue;
      LogSource source{
          .task_arn = tasks[attempt - 1], .label = HasParts() ? id : "", .is_new = has_polled_};
      if (is_one_of_many && count > 1)
        source.heading = absl::StrCat("Attempt ", attempt, " of ", id);
      RETURN_IF_ERROR(reader_.Add(std::move(source)));
    }
    return absl::OkStatus();
  }

  const Arguments& arguments_;
  ApiClient& client_;
  const std::string& arn_;
  LogReader& reader_;
  v1::JobDetail job_;
  std::map<std::string, Part> parts_;
  int most_attempts_ = 0;
  bool has_polled_ = false;
};

}  // namespace

absl::Status AddJobSources(const Arguments& arguments, ApiClient& client, const std::string& arn,
                           LogReader& reader) {
  return JobLogSources(arguments, client, arn, reader).AddAll();
}

}  // namespace berth::cli
