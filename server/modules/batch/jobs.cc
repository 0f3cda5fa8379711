#include "base/text.h"
#include "scheduler/jobs/job_controller.h"
#include "scheduler/scheduler.h"
#include "server/modules/batch/job_view.h"
#include "server/modules/batch/module.h"
#include "server/rpc/errors.h"
#include "server/rpc/page.h"
#include "server/rpc/steps.h"
#include "storage/archive.h"

namespace berth::batch {
namespace {

constexpr int kMaxJobsPerCall = 100;
constexpr size_t kMaxReasonLength = 1024;

absl::Status Stop(Call& call, const std::string& id, const std::string& reason, bool terminate) {
  RETURN_IF_ERROR(CheckLength("reason", reason, kMaxReasonLength));
  ASSIGN_OR_RETURN(const FoundJob found, RequireJob(call, "jobId", id));
  if (found.ref.node) {
    return InvalidParameter("jobId", Quote(id),
                            " is a node, and cannot be stopped alone; stop its job");
  }
  store::v1::JobStop stop;
  stop.set_terminate(terminate);
  stop.set_reason(!reason.empty() ? reason
                  : terminate     ? "Terminated by a user"
                                  : "Cancelled by a user");
  call.scheduler.jobs().Stop(*found.job, found.ref.child, stop);
  return absl::OkStatus();
}

// A DescribeJobs call. Saying why a job waits can take a look at every instance, so a call that
// names many such jobs takes several steps.
struct JobDescriber {
  Steps::Progress operator()() {
    Overlay& history = call.archive.rows();
    history.GatherMisses();
    JobReporter reporter = call.scheduler.jobs().Reporter();
    v1::DescribeJobsResponse part;
    int end = next;
    absl::Status status;
    for (int32_t effort = 0;
         status.ok() && end < request.jobs_size() && effort < Page::kMaxScanCost; ++end) {
      const absl::StatusOr<std::optional<FoundJob>> found = FindJob(call, request.jobs(end));
      status = found.status();
      if (found.ok() && *found) ShowJob(call, reporter, **found, *part.add_jobs());
      effort += reporter.TakeEffort();
    }
    if (history.has_missed()) return Steps::kMore;
    if (!status.ok()) {
      reply(std::move(status));
      return Steps::kDone;
    }
    for (v1::JobDetail& job : *part.mutable_jobs()) *response->add_jobs() = std::move(job);
    next = end;
    if (next < request.jobs_size()) return Steps::kMore;
    reply(std::move(response));
    return Steps::kDone;
  }

  Call call;
  v1::DescribeJobsRequest request;
  Reply reply;
  std::unique_ptr<v1::DescribeJobsResponse> response = std::make_unique<v1::DescribeJobsResponse>();
  int next = 0;
};

}  // namespace

absl::Status DescribeJobs(Call& call, const v1::DescribeJobsRequest& request, const Reply& reply) {
  RETURN_IF_ERROR(CheckCount("jobs", request.jobs_size(), 0, kMaxJobsPerCall));
  JobDescriber describer{call, request, reply};
  if (describer() == Steps::kMore) call.steps.Add(FlowOf(kJobKind), std::move(describer));
  return absl::OkStatus();
}

absl::Status CancelJob(Call& call, const v1::CancelJobRequest& request,
                       v1::CancelJobResponse& /*response*/) {
  return Stop(call, request.job_id(), request.reason(), /*terminate=*/false);
}

absl::Status TerminateJob(Call& call, const v1::TerminateJobRequest& request,
                          v1::TerminateJobResponse& /*response*/) {
  return Stop(call, request.job_id(), request.reason(), /*terminate=*/true);
}

}  // namespace berth::batch
