#pragma once

#include <absl/container/btree_set.h>

#include <memory>
#include <string>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "model/transaction.h"
#include "scheduler/core/cluster_rotation.h"
#include "scheduler/core/delay_queue.h"
#include "scheduler/placement/cluster_placer.h"
#include "scheduler/placement/health/host_health.h"
#include "scheduler/placement/provider_split.h"

namespace berth {

// Owns a ClusterPlacer for every cluster, and keeps each in step with the state. All tasks are
// created through this class, whether for an API call or for a service.
class Placers {
 public:
  Placers(Transaction& transaction, ClusterRotation& rotation, Random& random)
      : transaction_(transaction),
        state_(transaction.state()),
        rotation_(rotation),
        random_(random) {
    transaction.changes().task_template.Connect(this, &Placers::OnTemplateChanged);
    transaction.changes().instance.Connect(this, &Placers::OnInstanceChanged);
    transaction.changes().claims.Connect(this, &Placers::OnClaimsChanged);
    transaction.changes().task.Connect(this, &Placers::OnTaskChanged);
    health_.changed.Connect(this, &Placers::OnInstanceChanged);
  }

  // Queues the waiting tasks of a loaded state, and learns from its GPU tasks.
  absl::Status Start();
  // Restores the room that waiting work had reserved. Call it once the waiting jobs are queued too.
  void RestoreReservedRoom();
  // Saves the reserved room of the clusters that are due, and unfreezes what was restored.
  void SaveReservedRoom(int32_t& budget);
  absl::Time next_save() const { return to_save_.next(); }

  // Returns INVALID_ARGUMENT if the constraints or strategies are not valid.
  absl::StatusOr<std::shared_ptr<const Shape>> Compile(const TaskTemplate& task_template) {
    return shapes_.Get(task_template);
  }
  // Does the same for a template that has compiled before, and so cannot fail. The shape
  // also has the instances that the work is barred from.
  std::shared_ptr<const Shape> ShapeOf(const TaskTemplate& task_template);

  ClusterPlacer& For(const std::string& cluster);
  HostHealth& host_health() { return health_; }
  const HostHealth& host_health() const { return health_; }

  // Returns the best placement for a new task, which goes behind the waiting tasks of its priority.
  // It takes the cost of a long search from the budget.
  std::optional<Placement> Place(const TaskTemplate& task_template,
                                 const std::shared_ptr<const Shape>& shape, int32_t& budget);

  // Returns the template for the capacity provider that is due the next task, judging by the wanted
  // tasks of its group. IsSplit must be true, and the tasks must not belong to a service.
  std::shared_ptr<const TaskTemplate> OnNextProvider(const TaskTemplate& task_template) const;

  // Creates a task. If it has no placement, it waits for one.
  const Task& Create(std::shared_ptr<const TaskTemplate> task_template, absl::Time accepted_at,
                     std::optional<Placement> placement);

  // These call the cluster's WaitList, and note that the cluster has work to do.
  void AddRequest(const std::string& cluster, const PlacementRequest& request);
  void Requeue(const std::string& cluster, PlacementRequest& request, QueuePosition position);
  void RemoveRequest(const std::string& cluster, const PlacementRequest& request);
  void SetScaled(const std::string& cluster, const PlacementRequest& request, bool scaled);

  // Returns whether the cluster has waiting work that may fit, or may reserve room.
  bool HasWorkIn(const std::string& cluster) const;
  // See ClusterPlacer::ServeWaiting.
  bool ServeWaiting(const std::string& cluster, int32_t& budget);

  // Explains why a waiting task waits now.
  Diagnosis Explain(const Task& task);
  // Explains why the task's queue waits. The answer may be a second old, so that a flood of tasks
  // shares one scan.
  const Diagnosis& ExplainQueue(const Task& task);

  ScalingExplainer explain_scaling;
  // Called when scaling has made a new plan for the cluster.
  void OnScalingPlanned(const std::string& cluster);

  void OnTemplateChanged(const Task& task, const TaskTemplate& before);
  void OnInstanceChanged(const Instance& instance);
  void OnClaimsChanged(const Instance& instance) { OnInstanceChanged(instance); }
  void OnTaskChanged(const Task& task, std::optional<TaskLifecycle> before);
  // Wakes the queues that wait for an address. Callers need it only for an address that no task in
  // the state had.
  void OnAddressFreed(const Interface& interface);

 private:
  void OfferAddresses(const std::string& subnet);
  void RestoreGpuMix(const std::string& name, const Cluster& cluster);
  void MarkToSave(const std::string& name, ClusterPlacer& cluster);
  void MarkAhead(const std::string& cluster);
  void NoteWork(const std::string& name, ClusterPlacer& cluster);
  void CountInSplit(const TaskTemplate& task_template, int32_t sign);

  Transaction& transaction_;
  const State& state_;
  ClusterRotation& rotation_;
  Random& random_;
  ShapeCache shapes_;
  HostHealth health_{transaction_, shapes_};
  absl::flat_hash_map<std::string, std::unique_ptr<ClusterPlacer>> clusters_;
  // This has every cluster in which work that needs an address waits, and may have others.
  absl::btree_set<std::string> awaiting_addresses_;
  int64_t addresses_taken_ = 0;
  absl::flat_hash_map<std::string, int64_t> last_address_of_;  // By cluster, in that count.
  DelayQueue<std::string> to_save_;  // The clusters whose reserved room may have changed.
  // For each cluster whose restored room is still frozen, this is when it stops awaiting agents.
  absl::flat_hash_map<std::string, absl::Time> frozen_until_;
  absl::flat_hash_map<std::string, ProviderCounts> splits_;  // By cluster and task group.
};

}  // namespace berth
