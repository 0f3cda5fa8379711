#pragma once

#include "scheduler/jobs/job_demand.h"
#include "scheduler/jobs/job_readiness.h"
#include "scheduler/jobs/job_reporter.h"
#include "scheduler/jobs/job_teardown.h"
#include "scheduler/jobs/queue_time_limits.h"

namespace berth {

// The part of the scheduling loop that runs job queues. It decides which jobs are ready, in what
// order they go, and what the ends of their tasks mean. Placement and scaling decide where and when
// they run.
class JobController {
 public:
  JobController(Transaction& transaction, Placers& placers, Scaler& scaler,
                const AdmissionQueue& admissions, Random& random, absl::Duration lost_grace);

  // Call it after placement and scaling have started.
  absl::Status Start();

  absl::Time next() const;
  // Call it before anything is placed, so that freed room goes to the job that is next in order.
  void CatchUp(int32_t& budget);
  // Ranks shares and enforces time limits, for the queues whose clusters have placed all that fits.
  void Reconcile(int32_t& budget);
  // Call it last before each commit.
  void FollowTaskChanges() { attempts_.FollowChanges(); }

  // Returns a random id that is a valid version 4 UUID, since some clients check that.
  JobId NewId();
  // See JobReadiness::Stop.
  void Stop(const Job& job, std::optional<int32_t> index, const store::v1::JobStop& stop) {
    readiness_.Stop(job, index, stop);
  }
  // Has the job's elements looked at again, in later slices, because its hold may have changed.
  void ReviewHold(const Job& job) { readiness_.OnJobChanged(job); }
  bool has_reviews() const { return readiness_.has_work(); }
  JobReporter Reporter() { return {transaction_, classes_, placers_, scaler_}; }

  AttemptController& attempts() { return attempts_; }

 private:
  Transaction& transaction_;
  Placers& placers_;
  Scaler& scaler_;
  Random& random_;
  AttemptController attempts_;
  JobReadiness readiness_{transaction_, attempts_};
  JobClasses classes_{transaction_, placers_, scaler_, attempts_, random_};
  JobDemand demand_{transaction_, classes_, placers_, scaler_};
  QueueTimeLimits limits_{transaction_, classes_, placers_, scaler_};
  JobTeardown teardown_;
};

}  // namespace berth
