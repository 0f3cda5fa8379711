#pragma once

#include "scheduler/jobs/job_classes.h"
#include "scheduler/scaling/demand.h"

namespace berth {

// Returns how many of a request's tasks the cluster could hold at once, if it were empty and its
// groups were at their maximum size.
int32_t MaxPlaceableTasks(const Cluster& cluster, const PlacementRequest& request, Placers& placers,
                          Scaler& scaler);

// Returns the same without the instances that are cordoned, draining, lost or set aside. Their
// machines still count towards their groups' maximum.
int32_t MaxPlaceableTasksNow(const State& state, const Cluster& cluster,
                             const PlacementRequest& request, Scaler& scaler);

// Presents RUNNABLE jobs to the scaler as demand. A job counts in its queue's first environment,
// and in a later one only if the earlier ones can launch no machine for it.
class JobDemand final : public DemandSource {
 public:
  JobDemand(const Transaction& transaction, JobClasses& classes, Placers& placers, Scaler& scaler)
      : transaction_(transaction),
        state_(transaction.state()),
        classes_(classes),
        placers_(placers),
        scaler_(scaler) {}

  void AddDemand(const Cluster& cluster, std::vector<Demand>& demand) override;
  int32_t PlaceOn(const Instance& instance, const Demand& demand, int32_t count) override;
  void OnPlanned(const Cluster& cluster, const std::vector<Demand>& demand,
                 const std::vector<Unserved>& unserved) override;

 private:
  bool CanGrowFor(const TargetEnvironment& target);
  int64_t ElementsFor(const JobClass& job_class, const TargetEnvironment& target);

  const Transaction& transaction_;
  const State& state_;
  JobClasses& classes_;
  Placers& placers_;
  Scaler& scaler_;
};

}  // namespace berth
