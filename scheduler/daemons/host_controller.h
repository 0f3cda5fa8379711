#pragma once

#include <functional>
#include <optional>
#include <string>

#include "model/transaction.h"
#include "scheduler/core/cluster_rotation.h"
#include "scheduler/daemons/host_plan.h"

namespace berth {

// Reconciles one instance at a time: it starts and stops the instance's daemons, admits other work
// once the gating daemons are up, and completes a drain. A slow or stuck instance delays no other.
class HostController {
 public:
  HostController(Transaction& transaction, ClusterRotation& rotation, Placers& placers,
                 ServiceTracker& tracker);

  void Start();

  absl::Time next(const std::string& cluster) const {
    return sweeps_.contains(cluster) ? transaction_.now() : due_.next(cluster);
  }
  // Returns true if it handled every instance of the cluster that was due.
  bool Reconcile(const std::string& cluster, int32_t& budget);

  void OnInstanceChanged(const Instance& instance);
  void OnTaskChanged(const Task& task, std::optional<TaskLifecycle> before);

  // Returns what blocks the instance's drain, for a person to read.
  std::function<std::string(const Instance&)> explain_drain;

 private:
  void Mark(const Instance& instance) { MarkAt(instance, transaction_.now()); }
  void MarkAt(const Instance& instance, absl::Time time) {
    due_.Mark(instance.cluster, instance.id, time);
  }
  void MarkAll(const std::string& cluster);
  // Returns the next instance that MarkAll has marked, or null if none is left.
  const Instance* ContinueSweep(const std::string& cluster);
  // Marks as many of the hosts where the daemon's upgrade waits as minimumHealthyPercent now
  // allows, and the next host whose unhealthy copy may be restarted.
  void ResumeWaitingHosts(ServiceTasks& tasks);
  void ReconcileHost(const Instance& instance);
  void EnforceDeadline(const Instance& instance);
  void ApplyPlan(const DaemonPlan& daemon, const Instance& instance);
  void ReportProblems(const DaemonPlan& daemon, const Instance& instance);

  Transaction& transaction_;
  const State& state_;
  ClusterRotation& rotation_;
  Placers& placers_;
  ServiceTracker& tracker_;
  ClusterQueues<InstanceId> due_{rotation_};
  // For each cluster whose instances are all due, the ordinal from which they remain to be seen.
  absl::flat_hash_map<std::string, uint32_t> sweeps_;
};

}  // namespace berth
