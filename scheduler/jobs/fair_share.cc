#include "scheduler/jobs/fair_share.h"

#include <algorithm>
#include <cmath>

namespace berth {
namespace {

// Averages move slowly, so all shares are scored again only this many times in each decay period.
constexpr int kScoresPerDecay = 20;

// Scores are whole numbers, with room below them for a job's own priority.
constexpr double kScorePerCpuUnit = 100;
constexpr double kMaxScore = 1e14;

const ComputeEnvironment& EnvironmentIn(const JobState& jobs,
                                        const v1::ComputeEnvironmentOrder& entry) {
  return *jobs.FindEnvironment(entry.compute_environment());
}

// Returns the rate at which GPUs are compared with CPU, or nothing if the clusters have no GPU.
std::optional<double> CpuPerGpuMilli(const State& state, const JobQueue& queue) {
  ResourceTotals total;
  for (const auto& entry : queue.document().compute_environment_order()) {
    const Cluster& cluster = *state.FindCluster(EnvironmentIn(state.jobs(), entry).cluster());
    total.Add(cluster.totals.registered);
  }
  if (total.gpu_milli() == 0) return std::nullopt;
  return static_cast<double>(total.cpu()) / static_cast<double>(total.gpu_milli());
}

}  // namespace

void FairShare::Score(const JobQueue& queue, const Share& share, absl::Time now) {
  const std::string& identifier = share.record.identifier();
  if (share.load.elements[JobStatus::kRunnable] == 0) {
    scores_.erase(identifier);
    return;
  }
  const store::v1::Share recent = share.RecordAt(now, *queue.policy);
  const double cpu = recent.cpu() + static_cast<double>(share.load.resources.cpu());
  const double gpu_milli =
      recent.gpu_milli() + static_cast<double>(share.load.resources.gpu_milli());
  const double use = std::max(cpu, gpu_milli * cpu_per_gpu_milli_);
  scores_[identifier].score = std::llround(
      std::min(use * WeightOf(*queue.policy, identifier) * kScorePerCpuUnit, kMaxScore));
}

std::vector<std::string> FairShare::Update(const State& state, const JobQueue& queue,
                                           const std::string& share, absl::Time now,
                                           absl::FunctionRef<bool(const std::string&)> can_run) {
  const double rate = CpuPerGpuMilli(state, queue).value_or(cpu_per_gpu_milli_);
  if (rate != cpu_per_gpu_milli_ || now - scored_at_ >= DecayOf(*queue.policy) / kScoresPerDecay) {
    cpu_per_gpu_milli_ = rate;
    scored_at_ = now;
    for (const auto& [identifier, each] : queue.shares) Score(queue, each, now);
  } else {
    Score(queue, queue.shares.at(share), now);
  }
  int64_t least = INT64_MAX;
  int64_t least_that_can_run = INT64_MAX;
  for (const auto& [identifier, entry] : scores_) {
    least = std::min(least, entry.score);
    if (entry.score < least_that_can_run && can_run(identifier)) least_that_can_run = entry.score;
  }
  if (least_that_can_run != INT64_MAX) least = least_that_can_run;
  std::vector<std::string> changed;
  for (auto& [identifier, entry] : scores_) {
    const int64_t rank = entry.score <= least ? 0 : entry.score;
    if (std::exchange(entry.rank, rank) != rank) changed.push_back(identifier);
  }
  return changed;
}

int64_t FairShare::RankOf(const std::string& share) const {
  const auto found = scores_.find(share);
  return found == scores_.end() ? 0 : found->second.rank;
}

std::optional<int64_t> UnreservedCpu(const JobState& jobs, const JobQueue& queue) {
  if (queue.policy == nullptr || queue.policy->compute_reservation() == 0) return std::nullopt;
  double vcpus = 0;
  for (const auto& entry : queue.document().compute_environment_order()) {
    const v1::ComputeEnvironmentDetail& document = EnvironmentIn(jobs, entry).document();
    const int32_t size =
        std::max(document.compute_resources().maxv_cpus(), document.unmanagedv_cpus());
    if (size == 0) return std::nullopt;
    vcpus += size;
  }
  const auto active = std::ranges::count_if(
      queue.shares, [](const auto& entry) { return entry.second.load.unfinished > 0; });
  const double reserved = std::pow(queue.policy->compute_reservation() / 100.0, active);
  return std::llround(std::ceil(vcpus * kCpuUnitsPerVcpu * (1 - reserved))) -
         queue.load.resources.cpu();
}

}  // namespace berth
