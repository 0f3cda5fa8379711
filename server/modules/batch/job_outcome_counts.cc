#include "server/modules/batch/job_outcome_counts.h"

#include "model/job_state.h"

namespace berth::batch {
namespace {

bool WasCancelled(const JobRun& run) {
  if (run.cause() == JobRun::CAUSE_ATTEMPT)
    return run.attempts().rbegin()->cause() == store::v1::JobAttempt::CAUSE_TERMINATED;
  return run.cause() == JobRun::CAUSE_STOP_REQUEST ||
         run.cause() == JobRun::CAUSE_DEPENDENCY_FAILED;
}

}  // namespace

JobOutcomeCounts::JobOutcomeCounts(Transaction& transaction) : state_(transaction.state()) {
  transaction.changes().job_status.Connect(this, &JobOutcomeCounts::OnStatus);
  transaction.changes().job_setup.Connect([this] {
    std::erase_if(by_queue_, [&](const auto& entry) {
      return state_.jobs().FindQueue(entry.first) == nullptr;
    });
  });
}

void JobOutcomeCounts::OnStatus(const Job& job, int32_t index, JobStatus /*before*/) {
  const JobStatus status = job.StatusOf(index);
  if (!HasEnded(status)) return;
  Counts& counts = by_queue_[state_.jobs().QueueOf(job).name()];
  if (status == JobStatus::kSucceeded) {
    ++counts.succeeded;
  } else if (const JobRun* run = state_.jobs().FindRun(job, index);
             run != nullptr && WasCancelled(*run)) {
    ++counts.cancelled;
  } else {
    ++counts.failed;
  }
}

std::map<std::string, JobOutcomeCounts::Counts> JobOutcomeCounts::OfFirstQueues(size_t most) const {
  std::map<std::string, Counts> first;
  for (const auto& [name, queue] : state_.jobs().queues()) {
    if (first.size() == most) break;
    const auto counted = by_queue_.find(name);
    first[name] = counted == by_queue_.end() ? Counts() : counted->second;
  }
  return first;
}

}  // namespace berth::batch
