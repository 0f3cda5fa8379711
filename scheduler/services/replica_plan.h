#pragma once

#include <cstdint>

#include "absl/time/time.h"
#include "scheduler/services/service_tasks.h"

// Pure functions that compute what a replica service needs next from its ServiceTasks.
namespace berth {

struct ReplicaPlan {
  int32_t start = 0;
  int32_t scale_in = 0;
  int32_t stop_unhealthy = 0;  // The youngest go first, since they are the failed replacements.
  int32_t stop_outgoing = 0;   // Counts serving tasks only. Idle ones are always stopped.
  int32_t stop_outgoing_away = 0;
  int32_t stop_lost = 0;
  absl::Time next = absl::InfiniteFuture();  // When time alone changes the plan.
};

// Decides how many tasks to start and to stop. replica_plan.cc explains the arithmetic.
ReplicaPlan PlanReplicas(const ServiceTasks& tasks, absl::Time now);

// Returns the placed task of the primary deployment that a scale-in stops next, or null if it may
// stop none. Those that are away go first. The others go in the ScaleInOrder, from the capacity
// providers that have more than their share.
const Task* NextToScaleIn(const ServiceTasks& tasks);

}  // namespace berth
