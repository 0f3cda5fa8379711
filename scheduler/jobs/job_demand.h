#pragma once

#include "scheduler/jobs/lanes.h"
#include "scheduler/scaling/demand.h"

namespace berth {

// Returns how many of a request's tasks the cluster could hold at once, if it were empty and its
// groups were at their maximum size.
int32_t MostSeatsFor(const Cluster& cluster, const Bid& bid, Placers& placers, Scaler& scaler);

// Presents RUNNABLE jobs to the scaler as demand. A job counts in its queue's first environment,
// and in a later one only if the earlier ones can launch no machine for it.
class JobDemand final : public DemandSource {
 public:
  JobDemand(const Transaction& transaction, Lanes& lanes, Placers& placers, Scaler& scaler)
      : transaction_(transaction),
        state_(transaction.state()),
        lanes_(lanes),
        placers_(placers),
        scaler_(scaler) {}

  void AddDemand(const Cluster& cluster, std::vector<Demand>& demand) override;
  int32_t PlaceOn(const Instance& instance, const Demand& demand, int32_t count) override;
  void OnPlanned(const Cluster& cluster, const std::vector<Demand>& demand,
                 const std::vector<Unserved>& unserved) override;

 private:
  bool CanGrowFor(const Venue& venue);
  int64_t PiecesFor(const Lane& lane, const Venue& venue);

  const Transaction& transaction_;
  const State& state_;
  Lanes& lanes_;
  Placers& placers_;
  Scaler& scaler_;
};

}  // namespace berth
