#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/container/btree_map.h"
#include "model/transaction.h"
#include "scheduler/placement/cluster_scheduler.h"
#include "scheduler/placement/provider_split.h"

namespace berth {

// Placement in every cluster, kept in step with the state. Whoever makes tasks, for a call or for a
// service, makes them through this.
class Placers final : public StateObserver {
 public:
  Placers(Transaction& transaction, Random& random)
      : transaction_(transaction), state_(transaction.state()), random_(random) {}

  // Queues the waiting tasks of a loaded state, and learns from its GPU tasks.
  absl::Status Start();

  // INVALID_ARGUMENT if the launch's constraints or strategies are not valid.
  absl::StatusOr<std::shared_ptr<const Shape>> Compile(const Launch& launch) {
    return shapes_.Get(launch);
  }
  // For a launch that has compiled before.
  std::shared_ptr<const Shape> ShapeOf(const Launch& launch);

  ClusterScheduler& For(const std::string& cluster);

  // The best place for a new task, behind those of its priority that already wait.
  std::optional<Placement> Place(const Launch& launch, const std::shared_ptr<const Shape>& shape);

  // The launch on the provider whose turn it is, going by the wanted tasks of its group. Requires
  // IsSplit, and a launch that is not a service's.
  std::shared_ptr<const Launch> OnNextProvider(const Launch& launch) const;

  // Without a placement, the task waits for one.
  const Task& Create(std::shared_ptr<const Launch> launch, absl::Time accepted_at,
                     std::optional<Placement> placement);

  // As in WaitList.
  void Post(const std::string& cluster, const Bid& bid);
  void Requeue(const std::string& cluster, Bid& bid, Turn turn);
  void Withdraw(const std::string& cluster, const Bid& bid);
  void SetScaled(const std::string& cluster, const Bid& bid, bool scaled);

  bool has_work() const { return !clusters_with_work_.empty(); }
  // As in ClusterScheduler, for all clusters.
  bool ServeWaiting(int32_t& budget);

  // Why a waiting task waits, as of now. It scans the fleet.
  Diagnosis Explain(const Task& task);
  // Why its queue waits, as of at most a second ago, so that a flood of tasks shares one scan.
  const Diagnosis& ExplainQueue(const Task& task);

  Amendment amend;
  // Scaling has made a new plan for the cluster.
  void OnOutlookChanged(const std::string& cluster);

  void OnLaunchChanged(const Task& task, const Launch& before) override;
  void OnInstanceChanged(const Instance& instance) override;
  void OnClaimsChanged(const Instance& instance) override { OnInstanceChanged(instance); }
  void OnTaskChanged(const Task& task, std::optional<TaskStage> before) override;
  // For an address that no task of the state held.
  void OnAddressFreed(const Interface& interface);

 private:
  void RecallGpuMix(const std::string& name, const Cluster& cluster);
  void NoteWork(const std::string& name, ClusterScheduler& cluster);
  void CountInSplit(const Launch& launch, int32_t sign);

  Transaction& transaction_;
  const State& state_;
  Random& random_;
  ShapeCache shapes_;
  absl::btree_map<std::string, std::unique_ptr<ClusterScheduler>> clusters_;
  absl::btree_map<std::string, ClusterScheduler*> clusters_with_work_;
  absl::flat_hash_map<std::string, ProviderCounts> splits_;  // By cluster and task group.
};

}  // namespace berth
