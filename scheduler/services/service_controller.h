#pragma once

#include "model/transaction.h"
#include "scheduler/placement/placers.h"
#include "scheduler/services/service_tracker.h"

namespace berth {

// Reconciles one service at a time: it starts and stops replicas, records the service's progress,
// and finishes its deletion. HostController starts and stops the tasks of daemons.
class ServiceController {
 public:
  // A deleted service can be described for this long.
  static constexpr absl::Duration kInactiveLife = absl::Hours(24);

  ServiceController(Transaction& transaction, Placers& placers, ServiceTracker& tracker)
      : transaction_(transaction), placers_(placers), tracker_(tracker) {
    tracker.is_hosts_fault = [&placers](const Task& task) {
      return placers.host_health().MayBlameHost(task);
    };
  }

  // Returns false if no service is due.
  bool ReconcileNext(const std::string& cluster, int32_t& budget);

 private:
  void ReconcileReplicas(ServiceTasks& tasks, int32_t& budget);
  void StopOutgoing(ServiceTasks& tasks, TaskCategory category, int32_t& count, int32_t& budget);
  void FinishDeletion(ServiceTasks& tasks, int32_t& budget);
  void Stop(const Task& task, const StopCause& cause, int32_t& budget);

  Transaction& transaction_;
  Placers& placers_;
  ServiceTracker& tracker_;
};

}  // namespace berth
