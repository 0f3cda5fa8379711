#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <string>
#include <utility>

#include "absl/container/node_hash_map.h"
#include "base/signal.h"
#include "model/transaction.h"
#include "scheduler/core/cluster_rotation.h"
#include "scheduler/services/health_monitor.h"
#include "scheduler/services/service_tasks.h"

namespace berth {

// The cause of a stop for a scale-in or a new deployment.
inline StopCause ScalingCause(const Service& service) {
  return {StopCause::kScaling, DeploymentName(service.record.primary())};
}

// Keeps the ServiceTasks of every service in step with the state, and queues the services that need
// to be reconciled.
class ServiceTracker {
 public:
  static constexpr absl::Duration kMaxPrefetchWait = absl::Minutes(15);

  ServiceTracker(Transaction& transaction, ClusterRotation& rotation)
      : transaction_(transaction),
        state_(transaction.state()),
        rotation_(rotation),
        health_(transaction, rotation),
        services_(rotation),
        withdrawals_(rotation),
        sweeps_(rotation),
        tasks_(rotation),
        instances_(rotation) {
    transaction.changes().instance.Connect(this, &ServiceTracker::OnInstanceChanged);
    transaction.changes().claims.Connect(this, &ServiceTracker::OnClaimsChanged);
    transaction.changes().service.Connect(this, &ServiceTracker::OnServiceChanged);
    transaction.changes().task.Connect(this, &ServiceTracker::OnTaskChanged);
  }

  void Start();

  ServiceTasks& Of(const Service& service) { return entries_.at(KeyOf(service)).tasks; }
  const ServiceTasks& Of(const Service& service) const { return entries_.at(KeyOf(service)).tasks; }
  void Erase(const Service& service);

  void Mark(const Service& service, absl::Time time) {
    services_.Mark(service.cluster(), service.name(), time);
  }
  // Removes a due service from the queue, and returns its tasks. Returns null if none is due.
  ServiceTasks* TakeDue(const std::string& cluster);

  absl::Time next(const std::string& cluster) const {
    return std::min({services_.next(cluster), withdrawals_.next(cluster), sweeps_.next(cluster),
                     tasks_.next(cluster), instances_.next(cluster), health_.next(cluster)});
  }

  // Returns whether some of the service's tasks are still in the categories that they had before it
  // last changed. Nothing may be decided for it until CatchUp has finished.
  bool IsBehind(const Service& service) const {
    return entries_.at(KeyOf(service)).sweep_from.has_value();
  }

  // Judges the tasks that have become unhealthy, and updates those whose category has changed
  // through the passing of time or a change to their service. Returns true if it handled them all.
  bool CatchUp(const std::string& cluster, int32_t& budget);
  // Stops the waiting tasks that their service no longer needs, before they can be placed. Returns
  // true if it handled them all.
  bool StopUnneededWaitingTasks(const std::string& cluster, int32_t& budget);

  // An old task that must stop before its replacement can start is kept while its host pulls the
  // new images. The first returns until when, which is for ever if the host has yet to be asked.
  // The second asks it if so, and then returns the same.
  absl::Time PrefetchEnd(const Service& service, const Instance& instance) const;
  absl::Time Prefetch(const Service& service, const Instance& instance);
  void OnPrefetched(const Service& service, const Instance& instance);

  // Returns whether a task that has ended failed to start through its host's fault.
  std::function<bool(const Task&)> is_hosts_fault;

  // These are emitted when a daemon's task has been categorized again, and when a daemon has
  // changed in more than its progress.
  Signal<const Task&> daemon_task_changed;
  Signal<const Service&> daemon_changed;
  Signal<const Service&, const Instance&> prefetch_wanted;
  Signal<const Instance&> prefetched;
  // ServiceController emits this when it reconciles a daemon.
  Signal<ServiceTasks&> daemon_due;
  // ServiceController emits this when it reconciles any service.
  Signal<const ServiceTasks&> reconciling;

  void OnInstanceChanged(const Instance& instance);
  void OnClaimsChanged(const Instance& instance);
  void OnServiceChanged(const Service& service);
  void OnTaskChanged(const Task& task, std::optional<TaskLifecycle> before);

 private:
  using Key = std::pair<std::string, std::string>;  // The cluster, then the name.

  struct Entry {
    explicit Entry(const Service& service) : tasks(service) {}

    ServiceTasks tasks;
    // These tell which part of the service has changed.
    std::string rollout;   // Its primary deployment, and whether that may start tasks.
    std::string timing;    // The settings that its tasks' categories depend on.
    std::string document;  // All of its settings.
    // The wanted tasks from this ordinal on have yet to be categorized again.
    std::optional<uint64_t> sweep_from;
  };

  static Key KeyOf(const Service& service) { return {service.cluster(), service.name()}; }

  ServiceTasks& Recategorize(const Task& task);
  void RecategorizeTasksOn(const Instance& instance);
  void Sweep(Entry& entry, int32_t& budget);
  void MarkWithdrawal(const Service& service);
  void Judge(const Task& task);

  Transaction& transaction_;
  const State& state_;
  const ClusterRotation& rotation_;
  HealthMonitor health_;
  absl::node_hash_map<Key, Entry> entries_;
  // These three hold the names of services.
  ClusterQueues<std::string> services_;
  ClusterQueues<std::string> withdrawals_;
  ClusterQueues<std::string> sweeps_;
  ClusterQueues<TaskId> tasks_;
  ClusterQueues<InstanceId> instances_;
};

}  // namespace berth
