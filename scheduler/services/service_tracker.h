#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <string>
#include <utility>

#include "absl/container/node_hash_map.h"
#include "base/signal.h"
#include "model/transaction.h"
#include "scheduler/core/delay_queue.h"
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

  explicit ServiceTracker(Transaction& transaction)
      : transaction_(transaction), state_(transaction.state()) {
    transaction.changes().instance.Connect(this, &ServiceTracker::OnInstanceChanged);
    transaction.changes().claims.Connect(this, &ServiceTracker::OnClaimsChanged);
    transaction.changes().service.Connect(this, &ServiceTracker::OnServiceChanged);
    transaction.changes().task.Connect(this, &ServiceTracker::OnTaskChanged);
  }

  void Start();

  ServiceTasks& Of(const Service& service) { return entries_.at(KeyOf(service)).tasks; }
  const ServiceTasks& Of(const Service& service) const { return entries_.at(KeyOf(service)).tasks; }
  void Erase(const Service& service);

  void Mark(const Service& service, absl::Time time) { services_.Mark(KeyOf(service), time); }
  // Removes a due service from the queue, and returns its tasks. Returns null if none is due.
  ServiceTasks* TakeDue();

  absl::Time next() const {
    return std::min({services_.next(), withdrawals_.next(), tasks_.next(), health_.next()});
  }
  // Judges the tasks that have become unhealthy, and updates those whose category has changed
  // through the passing of time. Returns true if it handled them all.
  bool CatchUp(int32_t& budget);
  // Stops the waiting tasks that their service no longer needs, before they can be placed. Returns
  // true if it handled them all.
  bool StopUnneededWaitingTasks(int32_t& budget);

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
  };

  static Key KeyOf(const Service& service) { return {service.cluster(), service.name()}; }

  ServiceTasks& Recategorize(const Task& task);
  void Judge(const Task& task);

  Transaction& transaction_;
  const State& state_;
  HealthMonitor health_{transaction_};
  absl::node_hash_map<Key, Entry> entries_;
  DelayQueue<Key> services_;
  DelayQueue<Key> withdrawals_;
  DelayQueue<TaskId> tasks_;
};

}  // namespace berth
