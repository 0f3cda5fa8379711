#pragma once

#include <optional>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/time/time.h"
#include "model/service.h"
#include "model/service_event.h"
#include "model/transaction.h"
#include "scheduler/core/cluster_rotation.h"

namespace berth {

// How long after the grace period a task may take to answer its first probe.
inline constexpr absl::Duration kTimeToAnswer = absl::Seconds(60);

// Tasks that turn unhealthy together probably share a cause outside them, such as their database,
// and a restart would cure none. One is restarted as a trial, and the rest get this long to
// recover.
inline constexpr absl::Duration kTimeToRecover = absl::Minutes(5);

// Returns when the task is unhealthy if its agent reports nothing new, or absl::InfiniteFuture().
absl::Time UnhealthyFrom(const Task& task, const Service& service);

// Returns a phrase such as "has not answered yet (port 80: connection refused)", for a task that is
// placed, wanted and reachable, but not ready.
std::string WhyNotReady(const Task& task);

// Returns how the task's probes fail, such as "port 80: connection refused", or "" if none has.
std::string ProbeFailureOf(const Task& task);

// Returns the event for a task that fails its health check or does not answer.
ServiceEvent UnhealthyEvent(const Task& task);

// Finds the moment at which a service's task becomes unhealthy. A task is judged only on fresh
// reports: while its agent is away, or the server is down, it may well have begun to answer.
class HealthMonitor {
 public:
  HealthMonitor(Transaction& transaction, ClusterRotation& rotation);

  // Call this for each task of a service whose grace period has changed.
  void Watch(const Task& task);

  absl::Time next(const std::string& cluster) const { return due_.next(cluster); }
  // Returns a task that is unhealthy and whose `unhealthy_at` does not say so, or null.
  const Task* TakeUnhealthy(const std::string& cluster);

 private:
  void OnTaskChanged(const Task& task, std::optional<TaskLifecycle> before);
  void OnInstanceChanged(const Instance& instance);

  Transaction& transaction_;
  ClusterQueues<TaskId> due_;
  // For each instance whose agent is heard, the time from which its reports are up to date.
  absl::flat_hash_map<InstanceId, absl::Time> fresh_from_;
};

}  // namespace berth
