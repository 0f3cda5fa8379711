#include "model/work_in_use.h"

#include <algorithm>

#include "absl/container/btree_set.h"
#include "model/job_state.h"

namespace berth {
namespace {

// A store whose templates do not decode is refused before anything gets here.
std::shared_ptr<const TaskTemplate> Decoded(const State& state, const std::string& launch) {
  return *state.InternTaskTemplate(launch);
}

bool HasUnfinishedJobsFor(const JobQueue* queue, const ComputeEnvironment& environment) {
  return queue != nullptr &&
         std::ranges::count(queue->document().compute_environment_order(),
                            environment.document().compute_environment_name(),
                            &v1::ComputeEnvironmentOrder::compute_environment) > 0 &&
         queue->load.unfinished > 0;
}

}  // namespace

void ForEachDeployment(const State& state, const Cluster& cluster,
                       absl::FunctionRef<void(const Service&, const TaskTemplate&)> visit) {
  for (const auto& [name, service] : cluster.services) {
    if (!service->active()) continue;
    for (const Deployment& deployment : service->record.deployments()) {
      visit(*service, *Decoded(state, deployment.launch()));
    }
  }
}

std::vector<std::string> WorkThat(const State& state, const Cluster& cluster,
                                  absl::FunctionRef<bool(const TaskTemplate&)> uses) {
  absl::btree_set<std::string> names;
  for (const auto& [name, service] : cluster.services) {
    if (!service->active()) continue;
    const Deployment* fallback = RollbackTarget(service->record);
    if (uses(*service->task_template) ||
        (fallback != nullptr && uses(*Decoded(state, fallback->launch())))) {
      names.insert("service " + name);
    }
  }
  if (const ComputeEnvironment* environment = state.jobs().EnvironmentOf(cluster.name())) {
    state.jobs().needs().ForEach([&](const JobNeeds& needs) {
      if (!HasUnfinishedJobsFor(state.jobs().FindQueue(needs.record.queue()), *environment)) return;
      for (const store::v1::JobPart& part : needs.record.parts()) {
        if (uses(*Decoded(state, part.launch())))
          names.insert("jobs in queue " + needs.record.queue());
      }
    });
  }
  return {names.begin(), names.end()};
}

}  // namespace berth
