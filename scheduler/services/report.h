#pragma once

#include <string>
#include <vector>

#include "model/state.h"
#include "scheduler/placement/placers.h"
#include "scheduler/services/rosters.h"

namespace berth {

// What `berth explain` says of a service, a deployment or an instance: its state, what blocks it,
// and what the user can do.
struct Report {
  absl::string_view verdict;
  std::string headline;
  std::vector<std::string> blockers;
  std::vector<std::string> remedies;
  std::optional<Diagnosis> placement;  // Why a task that it needs finds no room.
};

class Reporter {
 public:
  static constexpr size_t kMaxNamed = 10;

  Reporter(const State& state, const Rosters& rosters, Placers& placers, absl::Time now)
      : state_(state), rosters_(rosters), placers_(placers), now_(now) {}

  Report OnService(const Service& service);
  Report OnDeployment(const Service& service, const Deployment& deployment);
  Report OnInstance(const Instance& instance);

 private:
  void AddReplicaBlockers(const Roster& roster, Report& report);
  void AddOutgoingBlockers(const Roster& roster, Report& report) const;
  void AddDaemonBlockers(const Roster& roster, Report& report);
  void AddDrainBlockers(const Instance& instance, Report& report);
  void AddMovingReplicas(const Instance& instance, Report& report);

  const State& state_;
  const Rosters& rosters_;
  Placers& placers_;
  const absl::Time now_;
};

}  // namespace berth
