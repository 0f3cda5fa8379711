#pragma once

#include <cstdint>

#include "model/transaction.h"
#include "scheduler/placement/placers.h"
#include "scheduler/services/service_tracker.h"

namespace berth {

// Desired counts stay within the limit on live tasks, but deployments and stopping tasks come on
// top.
inline bool IsAtTaskLimit(const State& state) { return state.tasks().size() >= State::kMaxTasks; }

// Creates `count` tasks of the service's primary deployment, or as many as the budget allows. A
// task that finds no room is created anyway, and waits. It then starts as soon as there is room,
// and `berth explain` can say why it waits.
void StartReplicas(Transaction& transaction, Placers& placers, ServiceTasks& tasks, int32_t count,
                   int32_t& budget);

// Starts the replicas that the cluster's due services lack, if waiting work there is about to be
// served. The room of a task that has just ended would otherwise be gone before its replacement
// exists. The services stay due: what they stop depends on which of their waiting tasks get a
// place.
void StartMissingReplicas(Transaction& transaction, Placers& placers, ServiceTracker& tracker,
                          const std::string& cluster, int32_t& budget);

}  // namespace berth
