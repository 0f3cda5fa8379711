#pragma once

#include <vector>

#include "scheduler/scaling/demand.h"
#include "scheduler/scaling/feasibility.h"
#include "scheduler/scaling/machine_lifecycle.h"
#include "scheduler/scaling/scale_in.h"

namespace berth {

// Work that no machine is planned for, and that none is about to be.
struct Unserved {
  size_t demand = 0;  // This is an index into the plan's demand.
  int32_t count = 0;
  Feasibility feasibility = Feasibility::kNever;  // This is about the work's own provider.
};

struct ScaleOutResult {
  std::vector<Unserved> unserved;
  absl::Time next = absl::InfiniteFuture();  // Plan again then, if nothing changes.
  int64_t effort = 0;  // This counts the tasks and machines that were looked at.
};

// Plans one cluster's demand, which must be sorted by queue position. Work goes first onto the
// machines that are coming, then onto those that were about to go, and then onto new ones. Each
// machine's record gets a manifest: the shapes and counts of the tasks that are planned for it.
//
// A machine keeps its manifest from one plan to the next for as long as that work waits, and takes
// that work first when it comes up. Packing afresh each time, or leaving a new machine to whatever
// is oldest, would strand room, and launch machines that the first plan did not need.
ScaleOutResult ScaleOut(const Cluster& cluster, const std::vector<Demand>& demand,
                        Transaction& transaction, Offerings& offerings, FeasibilityChecker& checker,
                        MachineLifecycle& lifecycle, Backlogs& backlogs);

}  // namespace berth
