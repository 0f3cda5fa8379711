#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "model/instance.h"
#include "model/subnets.h"
#include "scheduler/placement/fit/check.h"
#include "scheduler/placement/fit/free_gpus.h"
#include "scheduler/placement/fit/shape.h"
#include "scheduler/placement/fit/shortfall.h"

// These are the rules of placement, and there is no other copy of them. Placement looks for an
// instance where no check fails, and an explanation counts the checks that do. Both can ask about
// an instance as it is, or as it would be with other tasks.
namespace berth {

// An instance that a task might go to. `usage` is the instance's own, or one that a plan supposes.
struct Site {
  // For GPUs this is the sum over the devices, of which a task may not be able to use all.
  int32_t Free(Resource resource) const {
    if (resource == Resource::kGpu) return FreeGpus(instance, usage).total_milli();
    return std::max(instance.capacity[resource] - usage.resources[resource], 0);
  }
  // Returns what is free of kScalarResources, with no GPU.
  Resources FreeScalars() const {
    Resources free;
#pragma GCC unroll 8
    for (const Resource resource : kScalarResources) free[resource] = Free(resource);
    return free;
  }

  const Instance& instance;
  const Usage& usage;
  const Subnets& subnets;
  // The waiting task, or a job's sample task, that is ahead in the queue and has room reserved
  // here.
  const Task* reserved_for = nullptr;
};

// Returns every check that fails.
Checks Fit(const Shape& shape, const Site& site);

// Returns whether the instance passes those of kClosedChecks that concern all work.
bool TakesWork(const Instance& instance);

// Returns whether the instance is set aside, and its pause is over. It then takes one task at a
// time.
inline bool IsOnTrial(const Instance& instance) {
  return instance.set_aside && instance.set_aside->trial_at() == 0;
}

// Returns those of the `failed` checks that would still fail if the instance had no tasks.
Checks PermanentFailures(const Shape& shape, const Site& site, Checks failed);

inline bool FitsWhenEmpty(const Shape& shape, const Site& site) {
  return PermanentFailures(shape, site, Fit(shape, site)).empty();
}

// Returns at least the most of each resource that a task could take without crowding out the
// daemons and the waiting task that have room reserved at the site. An amount may be negative.
Resources UnreservedRoom(const Site& site);

// What Fit reads of an instance for some shape, beyond what it reads for all. Two instances for
// which HashOf is equal fail the same checks by the same amounts, unless either has room reserved
// or bars the shape. A new rule must add what it reads to HashOf, and a property test holds it to
// that.
struct FitInputs {
  // Returns nothing if the shape can tell any two instances apart.
  static std::optional<FitInputs> Of(const Shape& shape);
  auto operator<=>(const FitInputs&) const = default;
  size_t HashOf(const Instance& instance) const;

  bool attributes = false;
  bool tasks = false;  // Their groups and ports.
};

// Chooses the GPU devices and the address that a task gets. The shape must fit the site.
Placement Grant(const Shape& shape, const Site& site);

// Returns the facts of every check that fails, in the order of the checks.
std::vector<Shortfall> Shortfalls(const Shape& shape, const Site& site);

}  // namespace berth
