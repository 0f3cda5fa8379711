#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "absl/container/flat_hash_map.h"
#include "base/backoff.h"
#include "model/service.h"
#include "model/service_event.h"
#include "scheduler/placement/provider_split.h"
#include "scheduler/services/scale_in_order.h"

namespace berth {

// How a service regards one of its tasks. Code compares these values, so their order matters.
enum class TaskCategory {
  // "Staying" tasks belong to the primary deployment, and nothing calls for their replacement.
  kWaiting,
  kStarting,  // Placed, but not yet healthy.
  kAway,      // Its host is not heard. It does not count as serving, and is not replaced yet.
  kHealthy,
  // "Outgoing" tasks must be replaced because they belong to an older deployment, are on a draining
  // instance, or occupy room that a daemon needs.
  kSuperseded,     // Still waiting for a place.
  kOutgoingIdle,   // Not ready, so nothing is lost by stopping it.
  kOutgoingAway,   // Its host is not heard.
  kOutgoingFresh,  // Ready, but not for long enough to be called healthy.
  kOutgoingHealthy,
  // These tasks must be replaced because they fail their health check or their probes, or their
  // instance is lost.
  kUnhealthy,
  kLost,
  kLostInOutage,  // Its instance was lost along with most others, so it is not replaced.
  // These tasks have been told to stop.
  kStopping,
  kStranded,  // On a lost instance, so it cannot be waited for.
};

// Spaces out the launches of tasks that keep failing: at once, then after 1, 2, 4... seconds.
class CrashLoopBackoff {
 public:
  static constexpr Backoff kPauses{.first = absl::Seconds(1), .longest = absl::Minutes(5)};

  void OnLaunch() { launched_ = true; }
  // Tasks that were launched together and fail together count once.
  void OnFailure(absl::Time now, std::string reason);

  // Whether tasks have failed so often in a row that an event should say so.
  bool impaired() const { return rounds_ >= 3; }
  absl::Time until() const { return until_; }
  const std::string& reason() const { return reason_; }

 private:
  bool launched_ = true;
  int32_t rounds_ = 0;
  absl::Time until_ = absl::InfinitePast();
  std::string reason_;
};

// A service's live tasks, grouped by category. The groups are updated as each task changes, so
// deciding what the service needs costs the same for any number of tasks.
class ServiceTasks {
 public:
  using Members = absl::btree_map<uint64_t, const Task*>;  // By ordinal.

  struct Counts {
    int32_t pending = 0;
    int32_t running = 0;
    int32_t present = 0;  // Not STOPPED, and not on a lost instance.
  };

  // Tasks that no service event has reported yet.
  struct UnreportedTasks {
    void Add(TaskId id);

    int32_t count = 0;
    std::vector<TaskId> some;
  };

  // The primary deployment's failures that the service's record does not have yet.
  struct UnreportedFailures {
    int32_t count = 0;
    int32_t relapses = 0;  // Those that had been ready, and failed early in their life.
    std::string last;
    std::optional<ServiceEvent> event;  // Of the first one, even if its host was at fault.
  };

  explicit ServiceTasks(const Service& service) : service(service) {}

  // Puts the task in its current category. `instance` is null if the task is not placed. Returns
  // when the passing of time alone will next change the category.
  absl::Time Update(const Task& task, const Instance* instance, absl::Time now);

  // Requires a task that has not stopped.
  TaskCategory CategoryOf(const Task& task) const { return entries_.at(task.ordinal).category; }
  bool HasBeenReady(const Task& task) const { return entries_.at(task.ordinal).has_been_ready; }

  // The tasks of a category that the service may stop, and those with scale-in protection.
  const Members& unprotected(TaskCategory category) const {
    return members_[Index(category, false)];
  }
  const Members& protected_tasks(TaskCategory category) const {
    return members_[Index(category, true)];
  }
  // Returns a task that has not been told to stop, or null if there is none.
  const Task* AnyWanted() const;
  const ScaleInOrder& scale_in_order() const { return scale_in_order_; }
  // The wanted replicas that are on draining instances.
  const Members& on_draining_instances() const { return on_draining_instances_; }

  int32_t Count(std::initializer_list<TaskCategory> categories) const;
  int32_t staying() const {
    return Count({TaskCategory::kWaiting, TaskCategory::kStarting, TaskCategory::kAway,
                  TaskCategory::kHealthy});
  }
  // serving() counts towards minimumHealthyPercent, and present() towards maximumPercent.
  int32_t serving() const {
    return Count(
        {TaskCategory::kHealthy, TaskCategory::kOutgoingFresh, TaskCategory::kOutgoingHealthy});
  }
  int32_t present() const { return size() - lost() - Count({TaskCategory::kStranded}); }
  int32_t lost() const { return Count({TaskCategory::kLost, TaskCategory::kLostInOutage}); }
  int32_t size() const { return static_cast<int32_t>(entries_.size()); }
  int32_t ready() const { return ready_; }
  // Counts the tasks in kStarting that are not ready. The others only have to settle.
  int32_t starting_unready() const { return starting_unready_; }
  // Counts the staying tasks of each capacity provider, if the service has several.
  const ProviderCounts& by_provider() const { return by_provider_; }
  Counts CountsOf(uint64_t deployment) const;
  const absl::btree_map<uint64_t, Counts>& deployments() const { return deployments_; }

  // How many tasks the service should have.
  int32_t desired() const;
  // Whether it lacks healthy replicas, and those that it launches keep failing.
  bool crash_looping() const;

  // Forgets the failures and problems of the deployment that was primary until now.
  void BeginRollout(absl::Time now);
  // Forgets all that a daemon knows of the instance with this ordinal.
  void ForgetHost(uint32_t ordinal);

  const Service& service;

  // What has happened since the service was last reconciled.
  UnreportedTasks started;
  UnreportedTasks stopped;
  UnreportedFailures failures;
  absl::Time failure_reported_at = absl::InfinitePast();
  // When one of its tasks, or its primary deployment, last changed.
  absl::Time progressed_at;

  // Delays the launches of a replica service. A daemon has one backoff for each host instead.
  CrashLoopBackoff backoff;
  // For each instance that was blamed for a failed start, that task's stop ordinal.
  absl::flat_hash_map<InstanceId, uint64_t> blamed_instances;

  // The instances that were asked to pull the primary deployment's images, each with the time until
  // which its old task is kept for that.
  absl::flat_hash_map<InstanceId, absl::Time> prefetches;

  // These are for a daemon, and hold instance ordinals: the hosts where it should run, where its
  // tasks keep failing, and where its upgrade waits for more healthy copies elsewhere.
  absl::btree_set<uint32_t> hosts;
  absl::flat_hash_map<uint32_t, CrashLoopBackoff> host_backoffs;
  absl::btree_set<uint32_t> hosts_awaiting_health;
  // The hosts where something keeps it from starting or upgrading a copy.
  absl::btree_set<uint32_t> hosts_blocked;
  // The host whose unhealthy copy was restarted and is not ready yet, and those whose unhealthy
  // copies wait for the outcome.
  std::optional<uint32_t> host_on_trial;
  absl::btree_set<uint32_t> hosts_awaiting_trial;
  // The hosts that could never fit the daemon, or that are set aside and have no working copy. They
  // are reported, but do not block a rollout.
  absl::btree_set<uint32_t> hosts_excused;
  absl::btree_set<std::string> reported_problems;  // The problems that events have reported.

 private:
  static constexpr size_t kCategories = static_cast<size_t>(TaskCategory::kStranded) + 1;

  struct Entry {
    TaskCategory category;
    bool is_protected;
    bool ready;
    bool has_been_ready;
    bool draining;
    uint64_t deployment;
    Counts counts;
    int32_t* of_provider = nullptr;  // In by_provider_.
    std::optional<ScaleInOrder::Membership> for_scale_in;
  };

  static size_t Index(TaskCategory category, bool is_protected) {
    return 2 * static_cast<size_t>(category) + (is_protected ? 1 : 0);
  }

  void AdjustCounts(const Task& task, const Entry& entry, int32_t sign);

  absl::flat_hash_map<uint64_t, Entry> entries_;  // By ordinal.
  std::array<Members, 2 * kCategories> members_;
  absl::btree_map<uint64_t, Counts> deployments_;
  Members on_draining_instances_;
  ScaleInOrder scale_in_order_;
  int32_t ready_ = 0;
  int32_t starting_unready_ = 0;
  ProviderCounts by_provider_;
};

}  // namespace berth
