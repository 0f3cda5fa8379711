#include "server/wires/console/recorder.h"

#include "base/waiting.h"
#include "model/job_state.h"
#include "scheduler/scheduler.h"
#include "server/rpc/call.h"
#include "server/wires/console/chart_history.h"

namespace berth {
namespace {

// A queue's jobs count in each cluster that could take them.
std::map<std::string, int64_t> RunnableJobsByCluster(const JobState& jobs) {
  std::map<std::string, int64_t> counts;
  for (const auto& [name, queue] : jobs.queues()) {
    for (const v1::ComputeEnvironmentOrder& entry : queue.document().compute_environment_order()) {
      counts[jobs.FindEnvironment(entry.compute_environment())->cluster()] +=
          queue.load.elements[JobStatus::kRunnable];
    }
  }
  return counts;
}

std::vector<ChartHistory::Sample> TakeSamples(const Call& call) {
  std::vector<ChartHistory::Sample> samples;
  std::map<std::string, int64_t> jobs = RunnableJobsByCluster(call.state.jobs());
  for (const auto& [name, cluster] : call.state.clusters()) {
    if (samples.size() >= ChartHistory::kMaxTrends) break;
    if (!cluster->record.active()) continue;
    const ClusterTotals& totals = cluster->totals;
    samples.push_back({name, "", "instances", totals.connected_instances});
    samples.push_back({name, "", "running", totals.running_tasks});
    samples.push_back({name, "", "waiting", totals.provisioning_tasks + jobs[name]});
  }
  for (const auto& [name, provider] : call.state.providers()) {
    if (samples.size() >= ChartHistory::kMaxTrends) break;
    const Cluster* cluster = call.state.ClusterOf(provider);
    if (cluster == nullptr || provider.group().empty()) continue;
    const PoolStatus pool = call.scheduler.scaler().StatusOf(provider);
    samples.push_back({cluster->name(), name, "machines", pool.running()});
    samples.push_back({cluster->name(), name, "needed", pool.needed});
  }
  return samples;
}

}  // namespace

std::jthread RecordHistory(std::shared_ptr<ChartHistory> history, EngineExecutor visit) {
  return std::jthread(
      [history = std::move(history), visit = std::move(visit)](const std::stop_token& stop) {
        // Each pending function holds a copy of this pointer. No new one is posted while a copy
        // exists, so they do not pile up when the engine is stalled.
        const auto ticket = std::make_shared<char>();
        do {
          if (ticket.use_count() == 1) {
            visit([history, ticket](Call& call) { history->Add(call.now(), TakeSamples(call)); });
          }
        } while (Sleep(ChartHistory::kPeriod, stop));
      });
}

}  // namespace berth
