#pragma once

#include <string>
#include <vector>

#include "model/state.h"
#include "scheduler/placement/placers.h"
#include "scheduler/services/service_tracker.h"

// Computes what one instance's daemons and drain need next. HostController applies the plan, and
// `berth explain` reads the same plan, so the two cannot disagree.
namespace berth {

struct DaemonPlan {
  const Service* service = nullptr;
  bool should_run = false;

  // A plan either starts a copy or stops one, and never both.
  bool start = false;
  const Task* stop = nullptr;
  StopCause stop_cause;

  // Why the daemon has no ready copy of its primary deployment here, if it should have one.
  std::string blocker;
  Verdict verdict = Verdict::kHeld;
  bool too_small = false;      // The instance has no copy, and could never hold one.
  bool excused = false;        // The instance is too small or broken, so no rollout waits for it.
  bool starting = false;       // Its copy only needs more time to become ready.
  bool awaits_health = false;  // Its upgrade here waits for healthy copies elsewhere.
  bool prefetches = false;     // Its old copy is kept while the host pulls the new images.
  bool backs_off = false;      // Its copies keep failing here.
  bool ready = false;          // It has a ready copy of its primary deployment here.
  bool restarts = false;       // The copy in `stop` is stopped because it is unhealthy.
  bool awaits_trial = false;   // Its unhealthy copy waits to see if a restart cures another.
  std::vector<std::string> skipped;  // Names in berth:after that do not run here.
};

struct HostPlan {
  const DaemonPlan* Of(const Service& service) const;

  std::vector<DaemonPlan> daemons;
  DaemonClaims claims;
  bool drained = false;                      // It is draining, and has only daemons that are kept.
  absl::Time next = absl::InfiniteFuture();  // When time alone changes the plan.
};

// Returns how many more copies of a daemon an upgrade may stop within minimumHealthyPercent.
int32_t SpareCopies(const ServiceTasks& tasks);

HostPlan PlanHost(const State& state, const Instance& instance, const ServiceTracker& tracker,
                  Placers& placers, absl::Time now);

}  // namespace berth
