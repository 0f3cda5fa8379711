#include "scheduler/jobs/job_teardown.h"

#include <algorithm>

namespace berth {

void JobTeardown::OnStatusChanged(const Job& job, int32_t /*index*/, JobStatus /*before*/) {
  if (terminated_.empty()) return;
  const JobQueue& queue = state_.jobs().QueueOf(job);
  if (queue.record.deleting() && queue.load.unfinished == 0) next_ = absl::InfinitePast();
}

void JobTeardown::Advance(int32_t& budget) {
  const absl::Time now = transaction_.now();
  if (next_ > now) return;
  next_ = absl::InfiniteFuture();
  const JobState& jobs = state_.jobs();
  for (auto entry = jobs.queues().begin(); entry != jobs.queues().end();) {
    const JobQueue& queue = (entry++)->second;
    if (!queue.record.deleting()) continue;
    TerminateJobs(queue, budget);
    if (queue.load.unfinished > 0) continue;
    terminated_.erase(queue.name());
    transaction_.jobs().EraseQueue(queue);
  }
  for (auto entry = jobs.environments().begin(); entry != jobs.environments().end();) {
    const ComputeEnvironment& environment = (entry++)->second;
    if (!environment.deleting()) continue;
    if (HasMachines(environment)) {
      next_ = std::min(next_, now + kInterval);
    } else {
      Erase(environment);
    }
  }
}

void JobTeardown::TerminateJobs(const JobQueue& queue, int32_t& budget) {
  store::v1::JobStop stop;
  stop.set_reason("Its job queue was deleted");
  stop.set_terminate(true);
  uint64_t& last = terminated_[queue.name()];
  for (; budget > 0; --budget) {
    const Job* job = queue.JobAfter(last);
    if (job == nullptr) return;
    last = job->ordinal;
    readiness_.Stop(*job, std::nullopt, stop);
  }
  next_ = absl::InfinitePast();
}

bool JobTeardown::HasMachines(const ComputeEnvironment& environment) const {
  return environment.document().has_compute_resources() &&
         std::ranges::any_of(state_.machines(), [&](const auto& entry) {
           return entry.second.cluster() == environment.cluster();
         });
}

// Also deletes the cluster that the environment created, unless something else now uses it.
void JobTeardown::Erase(const ComputeEnvironment& environment) {
  const Cluster& cluster = *state_.FindCluster(environment.cluster());
  const bool owned = environment.owns_cluster();
  transaction_.jobs().EraseEnvironment(environment);
  if (const ComputeEnvironment* other = state_.jobs().EnvironmentOf(cluster.name())) {
    ComputeEnvironment heir = *other;
    heir.set_owns_cluster(heir.owns_cluster() || owned);
    return transaction_.jobs().PutEnvironment(std::move(heir));
  }
  if (!owned || !cluster.instances.empty() || !cluster.services.empty() ||
      !cluster.wanted_tasks.empty() || admissions_.AnyFor(cluster.name())) {
    return;
  }
  store::v1::Cluster record;
  record.set_name(cluster.name());
  transaction_.PutCluster(std::move(record));
}

}  // namespace berth
