#pragma once

#include <string>
#include <utility>

#include "absl/container/node_hash_map.h"
#include "base/signal.h"
#include "model/transaction.h"
#include "scheduler/core/delay_queue.h"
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
  // When most instances are away at once, the fault is probably in the network or the server. Their
  // tasks are not replaced during such a mass loss, nor for this long after it, so that the last
  // agents can come back too.
  static constexpr absl::Duration kMassLossGrace = absl::Minutes(2);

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

  // Returns the time before which the tasks of lost instances are not replaced.
  absl::Time ReplacementsPausedUntil(const std::string& cluster) const;

  void Mark(const Service& service, absl::Time time) { services_.Mark(KeyOf(service), time); }
  // Removes a due service from the queue, and returns its tasks. Returns null if none is due.
  ServiceTasks* TakeDue();

  absl::Time next() const {
    return std::min({services_.next(), withdrawals_.next(), tasks_.next()});
  }
  // Updates the tasks whose category has changed through the passing of time. Returns true if it
  // handled them all.
  bool CatchUp(int32_t& budget);
  // Stops the waiting tasks that their service no longer needs, before they can be placed. Returns
  // true if it handled them all.
  bool StopUnneededWaitingTasks(int32_t& budget);

  // These are emitted when a daemon's task has been categorized again, and when a daemon has
  // changed in more than its progress.
  Signal<const Task&> daemon_task_changed;
  Signal<const Service&> daemon_changed;
  // ServiceController emits this when it reconciles a daemon.
  Signal<ServiceTasks&> daemon_due;

  void OnInstanceChanged(const Instance& instance);
  void OnClaimsChanged(const Instance& instance);
  void OnServiceChanged(const Service& service);
  void OnTaskChanged(const Task& task, std::optional<TaskLifecycle> before);

 private:
  using Key = std::pair<std::string, std::string>;  // The cluster, then the name.

  struct Entry {
    explicit Entry(const Service& service) : tasks(service) {}

    ServiceTasks tasks;
    std::string signature;  // Changes when anything but the service's progress does.
  };

  static Key KeyOf(const Service& service) { return {service.cluster(), service.name()}; }

  ServiceTasks& Recategorize(const Task& task);
  void NoteFailure(ServiceTasks& tasks, const Task& task);
  void CheckMassLoss(const Cluster& cluster);

  Transaction& transaction_;
  const State& state_;
  absl::node_hash_map<Key, Entry> entries_;
  DelayQueue<Key> services_;
  DelayQueue<Key> withdrawals_;
  DelayQueue<TaskId> tasks_;
  absl::flat_hash_map<std::string, absl::Time> paused_until_;  // By cluster.
};

}  // namespace berth
