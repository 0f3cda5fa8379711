#pragma once

#include "scheduler/placement/placers.h"
#include "scheduler/scaling/demand.h"
#include "scheduler/scaling/scale_out.h"

namespace berth {

// Presents the waiting tasks to scaling as demand.
class WaitingDemand final : public DemandSource {
 public:
  WaitingDemand(Transaction& transaction, Placers& placers, FeasibilityChecker& checker)
      : transaction_(transaction), placers_(placers), checker_(checker) {}

  void AddDemand(const Cluster& cluster, std::vector<Demand>& demand) override;
  int32_t PlaceOn(const Instance& instance, const Demand& demand, int32_t count) override;

  // Acts on a plan. Tasks that it left unserved move to another provider of their strategy if they
  // should, and otherwise compete for the existing room. Returns whether any tasks moved.
  bool ApplyPlan(const Cluster& cluster, const std::vector<Demand>& demand,
                 const std::vector<Unserved>& unserved);

 private:
  bool Move(const Demand& demand, const Unserved& unserved, int32_t& budget);

  Transaction& transaction_;
  Placers& placers_;
  FeasibilityChecker& checker_;
};

}  // namespace berth
