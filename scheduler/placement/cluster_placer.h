#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/btree_map.h"
#include "model/transaction.h"
#include "scheduler/placement/explain/diagnosis.h"
#include "scheduler/placement/health/host_health.h"
#include "scheduler/placement/index/instance_selector.h"
#include "scheduler/placement/queue/wait_list.h"

namespace berth {

// Waiting tasks that share a verdict and a cause.
struct WaitingGroup {
  absl::string_view verdict;
  absl::string_view cause;
  int32_t tasks = 0;
  const Task* oldest = nullptr;
};

// How many tasks of a shape would fit at once, and why the next would not.
struct DryRunResult {
  int32_t fitting = 0;
  std::optional<Diagnosis> rest;
};

// Adds to a diagnosis what scaling will do for a task that has `ahead` tasks of its shape before
// it.
using ScalingExplainer =
    std::function<void(const TaskTemplate&, const Shape&, int32_t ahead, Diagnosis&)>;

// Places tasks in one cluster. It owns the cluster's instance selector and wait list, and explains
// why tasks wait.
class ClusterPlacer {
 public:
  ClusterPlacer(const State& state, const Cluster& cluster, const HostHealth& health,
                const ScalingExplainer& explain_scaling);

  void OnInstanceChanged(const Instance& instance);
  // `joined_cohort` is +1 if the task has joined its cohort on the instance, -1 if it has left, and
  // otherwise 0. `freed` says whether it has given back its resources.
  void OnTasksChanged(const Instance& instance, const Task& task, int32_t joined_cohort, bool freed,
                      absl::Time now);
  void OnScalingPlanned();
  WaitList& waiting() { return waiting_; }
  // Returns whether any room is reserved, either now or according to the cluster's record.
  bool has_room_to_save() const {
    return !waiting_.reserved_room().empty() || !cluster_.record.reserved_room().empty();
  }

  // Returns the instances and queues that have been checked since the last call.
  size_t TakeChecks();
  // Takes the cost of those checks from the budget.
  void Charge(int32_t& budget);

  // Places waiting tasks and requests in queue order. Returns whether it finished, in which case
  // nothing that still waits fits.
  bool ServeWaiting(Transaction& transaction, Random& random, int32_t& budget);

  // Returns the best placement for a task at this queue position. A task that will be gone by
  // `ends_by` may backfill reserved room.
  std::optional<Placement> Place(const std::shared_ptr<const Shape>& shape, QueuePosition position,
                                 const Aversion& aversion, absl::Time now, Random& random,
                                 absl::Time ends_by = absl::InfiniteFuture());

  // Tells GPU packing of a task that was placed before the server started.
  void LearnGpuRequest(const std::shared_ptr<const Shape>& shape) {
    selector_.LearnGpuRequest(shape);
  }

  // These return where a request's tasks could go now, and where they could go if every instance
  // were empty. Each scans the fleet.
  GangPlacement PlaceGangNow(const PlacementRequest& request, absl::Time now) const;
  GangPlacement PlaceGangIfEmpty(const PlacementRequest& request) const;

  Site SiteAt(const Instance& instance, QueuePosition position,
              absl::Time ends_by = absl::InfiniteFuture()) const;

  // Explains why a task at this queue position fits on no existing instance.
  Diagnosis Explain(const Shape& shape, QueuePosition position);

  // Explains why one more task of a request's part does not fit beside those that were placed.
  Diagnosis Explain(const PlacementRequest& request, size_t part, const GangPlacement& placed,
                    absl::Time now);

  // Explains why the first task in `task`'s queue does not fit. The last answer is reused if the
  // fleet has not changed since, or if it is younger than `max_age`.
  const Diagnosis& ExplainQueue(const Task& task, absl::Time now, absl::Duration max_age);

  // Counts how many of `count` new tasks would fit now, and changes nothing.
  DryRunResult DryRun(const TaskTemplate& task_template, const Shape& shape, int32_t count) const;

  // Groups the waiting tasks, ordered by verdict and cause. Each call refreshes only a bounded
  // number of explanations, the oldest first.
  std::vector<WaitingGroup> SummarizeWaiting(absl::Time now);

 private:
  const Instance* FindTrialFor(const Shape& shape, QueuePosition position, const Aversion& aversion,
                               absl::Time now, absl::Time ends_by) const;
  std::vector<Census::Group> GroupsFor(const Shape& shape, Census::Instances apart);
  bool ServeFirst(WaitList::Queue& queue, Transaction& transaction, Random& random);
  const Diagnosis& Refresh(WaitList::Queue& queue, absl::Time now);
  bool IsCurrent(const WaitList::Queue& queue, absl::Time now) const;

  const State& state_;
  const Cluster& cluster_;
  const Subnets& subnets_;
  const HostHealth& health_;
  const ScalingExplainer& explain_scaling_;
  InstanceSelector selector_;
  Census census_;
  WaitList waiting_;
  absl::btree_map<uint32_t, const Instance*> on_trial_;  // By ordinal.
  uint64_t changes_ = 0;
  mutable size_t checks_ = 0;
};

}  // namespace berth
