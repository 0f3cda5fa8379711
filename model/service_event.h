#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "model/ids.h"
#include "model/service.h"

namespace berth {

class Transaction;

// Something that happened to a service, or to its primary deployment.
struct ServiceEvent {
  // Each comment names the members that the kind uses.
  enum Kind {
    kTasksStarted,  // count, tasks
    kTasksStopped,  // count, tasks
    kTasksMoved,    // count, from the provider `place` to the provider `subject`, detail
    kSteadyState,
    kStartImpaired,            // detail
    kWaitingForCapacity,       // detail
    kPlacementFailure,         // detail
    kDaemonPlacementFailure,   // on the host `place`, detail
    kDaemonDependencySkipped,  // on the host `place`, the daemon `subject`
    // The rest are about the deployment.
    kDeploymentStarted,
    kDeploymentCompleted,
    kDeploymentFailed,  // detail
    kRollbackStarted,
  };

  Kind kind;
  int32_t count = 0;
  std::vector<TaskId> tasks;  // Some of the `count`.
  std::string place;
  std::string subject;
  std::string detail;  // The cause, for a person to read.
};

// Adds the event to those that DescribeServices lists, and to the event stream. It is dropped if it
// repeats the service's latest event.
void AddServiceEvent(Transaction& transaction, const Service& service, const ServiceEvent& event);

// Returns the deployment's rolloutStateReason.
std::string RolloutReason(const Deployment& deployment);

}  // namespace berth
