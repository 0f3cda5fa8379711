#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "model/state.h"
#include "scheduler/placement/placers.h"
#include "scheduler/services/service_tracker.h"

namespace berth {

// What `berth explain` says of a service, a deployment or an instance: its state, what blocks it,
// and what the user can do.
struct StatusReport {
  enum Condition {
    kInProgress,
    kSteady,
    kFailed,
    kReplaced,
    kDeleted,
    kActive,
    kCordoned,
    kDraining,
    kDrained,
    kUnreachable,
  };

  // Returns the verdict's name, such as "IN_PROGRESS".
  absl::string_view VerdictName() const;
  // Sets the verdict, unless an earlier blocker has.
  void Block(Verdict blocker) {
    if (std::holds_alternative<Condition>(verdict)) verdict = blocker;
  }

  // Placement's verdict takes the place of the condition when it says why there is no progress.
  std::variant<Condition, Verdict> verdict;
  std::string headline;
  std::vector<std::string> blockers;
  std::vector<std::string> remedies;
  std::optional<Diagnosis> placement;  // Why a task that it needs finds no room.
};

class StatusReporter {
 public:
  static constexpr size_t kMaxNamed = 10;

  StatusReporter(const State& state, const ServiceTracker& tracker, Placers& placers,
                 absl::Time now)
      : state_(state), tracker_(tracker), placers_(placers), now_(now) {}

  StatusReport OnService(const Service& service);
  StatusReport OnDeployment(const Service& service, const Deployment& deployment);
  StatusReport OnInstance(const Instance& instance);

 private:
  void AddReplicaBlockers(const ServiceTasks& tasks, StatusReport& report);
  void AddOutgoingBlockers(const ServiceTasks& tasks, StatusReport& report) const;
  void AddDaemonBlockers(const ServiceTasks& tasks, StatusReport& report);
  void AddDrainBlockers(const Instance& instance, StatusReport& report);
  void AddMovingReplicas(const Instance& instance, StatusReport& report);

  const State& state_;
  const ServiceTracker& tracker_;
  Placers& placers_;
  const absl::Time now_;
};

}  // namespace berth
