#pragma once

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "scheduler/core/cluster_rotation.h"
#include "scheduler/core/delay_queue.h"
#include "scheduler/scaling/driver_call.h"
#include "scheduler/scaling/machine_lifecycle.h"
#include "scheduler/scaling/status.h"
#include "scheduler/scaling/waiting_demand.h"

namespace berth {

class DriverController;

// Runs managed scaling. A change marks its cluster for a plan, which decides what to launch, and
// its group for a pass, which decides what to end and which driver calls to make. Both start from
// the records alone.
class Scaler {
 public:
  // A plan waits this long for the rest of a burst of calls, and longer if plans are large.
  static constexpr absl::Duration kPlanDelay = absl::Milliseconds(200);

  Scaler(Transaction& transaction, ClusterRotation& rotation, Placers& placers, Random& random);
  ~Scaler();

  void AddSource(DemandSource& source) { sources_.push_back(&source); }
  void Start();

  absl::Time next(const std::string& cluster) const {
    return std::min(arrivals_.next(cluster), plans_.TimeOf(cluster));
  }
  absl::Time next_pass() const { return passes_.next(); }
  // Matches new agents to their machines, and gives each machine that has come up the work that it
  // was launched for. Call it before other work is placed. Returns whether it finished.
  bool ServeNewMachines(const std::string& cluster, int32_t& budget);
  // Call it when all that fits in the cluster has been placed.
  void PlanIfDue(const std::string& cluster, int32_t& budget);
  // Makes a slice's worth of the passes that are due. A group's pass waits while any of its
  // clusters has work to place, which could use a machine that looks idle.
  void RunPasses();

  void MarkDemand(const std::string& cluster);

  // Returns the calls to make once the present transaction is durable.
  std::vector<DriverCall> TakeCalls() { return std::exchange(calls_, {}); }
  void OnResult(const DriverResult& result);

  // Adds to a diagnosis what scaling will do for a task with `ahead` tasks of its shape before it.
  void ExplainScaling(const TaskTemplate& task_template, const Shape& shape, int32_t ahead,
                      Diagnosis& diagnosis) {
    checker_.ExplainScaling(task_template, shape, ahead, diagnosis);
  }
  // Returns the most machines that fit the work which its providers may have.
  int32_t MostMachinesFor(const TaskTemplate& task_template, const Shape& shape) {
    return checker_.MostMachinesFor(task_template, shape);
  }

  PoolStatus StatusOf(const Provider& provider) const;
  GroupStatus StatusOf(const Group& group) const;
  // Returns whether the group's latest listing has the machine, and it is not leaving. If the
  // listing lacks it, the group is listed again soon.
  bool IsListed(const std::string& group, const std::string& machine);
  // Returns absl::Time() unless the machine is idle.
  absl::Time IdleSince(const Machine& machine) const;

  void OnInstanceChanged(const Instance& instance);
  void OnServiceChanged(const Service& service);
  void OnCapacityChanged();
  // Gives each group of the config a controller, and no other group.
  void OnConfigChanged();
  void OnTaskChanged(const Task& task, std::optional<TaskLifecycle> before);

 private:
  struct PendingCall {
    DriverCall call;
    absl::Time at;
  };

  void MarkPlan(const std::string& cluster, absl::Time time);
  void MarkGroup(const std::string& name);
  std::vector<Demand> DemandOf(const Cluster& cluster);
  void MatchToMachine(const Instance& instance);
  int32_t PlaceManifest(const Machine& machine, const Instance& instance,
                        const std::vector<Demand>& demand);
  int64_t Plan(const Cluster& cluster);
  void ReconcileGroup(const Group& group);

  Transaction& transaction_;
  const State& state_;
  ClusterRotation& rotation_;
  Placers& placers_;
  Offerings offerings_{transaction_, placers_};
  FeasibilityChecker checker_{transaction_, placers_, offerings_};
  MachineLifecycle lifecycle_;
  WaitingDemand waiting_{transaction_, placers_, checker_};
  std::vector<DemandSource*> sources_{&waiting_};
  // There is one for each group in the config.
  std::map<std::string, std::unique_ptr<DriverController>> drivers_;
  Backlogs backlogs_;
  ClusterQueues<InstanceId> arrivals_{rotation_};
  DelayQueue<std::string> plans_;   // By cluster.
  DelayQueue<std::string> passes_;  // By group.
  absl::flat_hash_set<std::string>
      scaled_clusters_;  // Those that had providers at their last plan.
  absl::flat_hash_map<std::string, absl::Time> next_plan_at_;    // By cluster.
  absl::flat_hash_map<std::string, absl::Time> consolidate_at_;  // By provider.
  std::vector<DriverCall> calls_;
  absl::flat_hash_map<uint64_t, PendingCall> pending_calls_;
  uint64_t last_call_ = 0;
};

}  // namespace berth
