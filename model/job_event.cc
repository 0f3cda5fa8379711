#include "model/job_event.h"

#include <string>
#include <utility>
#include <vector>

#include "berth/v1/event.pb.h"
#include "model/event_kinds.h"
#include "model/job_spec.h"
#include "model/transaction.h"

namespace berth {
namespace {

void AddEnding(const JobRun& run, v1::JobStateChange& change) {
  change.set_status_reason(run.reason());
  const bool ended = run.stopped_at() != 0;
  if (run.attempts().empty() || (ended && run.cause() != JobRun::CAUSE_ATTEMPT)) return;
  const store::v1::JobAttempt& last = *run.attempts().rbegin();
  change.set_status_reason(last.reason());
  const store::v1::JobTask& main = last.tasks(last.main());
  if (main.has_exit_code()) change.set_exit_code(main.exit_code());
}

}  // namespace

void AddJobEvent(Transaction& transaction, const Job& job) {
  const JobState& jobs = transaction.state().jobs();
  const JobSpec spec = JobSpec::Of(jobs, job);
  v1::JobStateChange change;
  change.set_job_id(JobRef{job.id}.ToString());
  change.set_job_name(spec.request().job_name());
  change.set_job_queue(spec.request().job_queue());
  change.set_job_definition(spec.request().job_definition());
  change.set_status(std::string(NameOf(job.status())));
  if (job.array) {
    change.set_array_size(job.size());
    change.set_failed_children(job.Count(JobStatus::kFailed));
    if (job.status() == JobStatus::kFailed) change.set_status_reason(job.array->FailureReason());
  } else if (const JobRun* run = jobs.FindRun(job, 0); run != nullptr && !IsPlaced(job.status())) {
    AddEnding(*run, change);
  }
  std::vector<std::string> clusters;
  for (const auto& entry : jobs.QueueOf(job).document().compute_environment_order()) {
    clusters.push_back(jobs.FindEnvironment(entry.compute_environment())->cluster());
  }
  transaction.AddEvent(kJobEvent, std::move(clusters), change);
}

}  // namespace berth
