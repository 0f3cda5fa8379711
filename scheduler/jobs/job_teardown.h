#pragma once

#include "scheduler/jobs/job_readiness.h"
#include "scheduler/tasks/admission_queue.h"

namespace berth {

// Finishes the deletion of queues and environments. A queue goes once its jobs have been
// terminated, and an environment once the machines that it launched are gone.
class JobTeardown {
 public:
  // No observer hears when a machine is gone, so an environment that waits for that polls this
  // often.
  static constexpr absl::Duration kInterval = absl::Seconds(1);

  JobTeardown(Transaction& transaction, JobReadiness& readiness, const AdmissionQueue& admissions)
      : transaction_(transaction),
        state_(transaction.state()),
        readiness_(readiness),
        admissions_(admissions) {
    transaction.changes().job_setup.Connect(this, &JobTeardown::OnSetupChanged);
    transaction.changes().job_status.Connect(this, &JobTeardown::OnStatusChanged);
  }

  absl::Time next() const { return next_; }
  void Advance(int32_t& budget);

  void OnSetupChanged() { next_ = absl::InfinitePast(); }
  void OnStatusChanged(const Job& job, int32_t index, JobStatus before);

 private:
  void TerminateJobs(const JobQueue& queue, int32_t& budget);
  bool HasMachines(const ComputeEnvironment& environment) const;
  void Erase(const ComputeEnvironment& environment);

  Transaction& transaction_;
  const State& state_;
  JobReadiness& readiness_;
  const AdmissionQueue& admissions_;
  absl::Time next_ = absl::InfinitePast();
  ByName<uint64_t> terminated_;  // For each queue, the ordinal of the last job terminated.
};

}  // namespace berth
