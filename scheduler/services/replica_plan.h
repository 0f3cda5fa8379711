#pragma once

#include <cstdint>
#include <vector>

#include "scheduler/services/service_tasks.h"

// Pure functions that compute what a replica service needs next from its ServiceTasks.
namespace berth {

struct ReplicaPlan {
  int32_t start = 0;
  int32_t scale_in = 0;
  int32_t stop_unhealthy = 0;
  int32_t stop_outgoing = 0;  // Counts serving tasks only. Idle ones are always stopped.
  int32_t stop_lost = 0;
};

// Decides how many tasks to start and to stop. replica_plan.cc explains the arithmetic.
ReplicaPlan PlanReplicas(const ServiceTasks& tasks, bool may_launch, bool replace_lost);

// Chooses up to `count` placed tasks of the primary deployment to stop. It takes them from the
// fullest host of the fullest zone (under binpack, from the emptiest host), and from the capacity
// providers that have more than their share.
std::vector<const Task*> ChooseScaleIn(const ServiceTasks& tasks, int32_t count);

}  // namespace berth
