#include "base/text.h"
#include "scheduler/jobs/job_controller.h"
#include "scheduler/scheduler.h"
#include "server/modules/batch/job_view.h"
#include "server/modules/batch/module.h"
#include "server/rpc/answer_in_steps.h"
#include "server/rpc/errors.h"
#include "server/rpc/page.h"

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

}  // namespace

absl::Status DescribeJobs(Call& call, const v1::DescribeJobsRequest& request, const Reply& reply) {
  RETURN_IF_ERROR(CheckCount("jobs", request.jobs_size(), 0, kMaxJobsPerCall));
  const auto describe = [request](Call& call, StepItems& items,
                                  v1::DescribeJobsResponse& response) -> absl::Status {
    JobReporter reporter = call.scheduler.jobs().Reporter();
    while (const std::optional<int> index = items.Take()) {
      ASSIGN_OR_RETURN(const std::optional<FoundJob> found, FindJob(call, request.jobs(*index)));
      if (found) ShowJob(call, reporter, *found, *response.add_jobs());
      // Saying why a job waits can take a look at every instance.
      items.Charge(reporter.TakeEffort() * StepItems::kBudget / Page::kMaxScanCost);
    }
    return absl::OkStatus();
  };
  call.steps.AddUnlessDone(FlowOf(kJobKind), AnswerInSteps<v1::DescribeJobsResponse>(
                                                 call, request.jobs_size(), reply, describe));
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
