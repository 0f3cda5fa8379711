#pragma once

#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "model/state.h"

// Finds the work that has yet to start tasks, and so needs what its definitions name. These look at
// every service, so they are for rare calls.
namespace berth {

// Visits each deployment of the cluster's active services, including those that a rollback could
// bring back.
void ForEachDeployment(const State& state, const Cluster& cluster,
                       absl::FunctionRef<void(const Service&, const TaskTemplate&)> visit);

// Returns the names of the cluster's work whose template `uses` accepts, such as "service web" and
// "jobs in queue gpu". Of a service, only the primary deployment and the target of a rollback
// count.
std::vector<std::string> WorkThat(const State& state, const Cluster& cluster,
                                  absl::FunctionRef<bool(const TaskTemplate&)> uses);

}  // namespace berth
