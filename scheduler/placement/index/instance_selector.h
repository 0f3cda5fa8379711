#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "model/state.h"
#include "scheduler/placement/gpu/gpu_mix.h"
#include "scheduler/placement/health/aversion.h"
#include "scheduler/placement/index/gpu_packing.h"
#include "scheduler/placement/index/instance_index.h"
#include "scheduler/placement/index/spread_counts.h"

namespace berth {

// Returns the waiting task, if any, that is ahead of the task being placed and has room reserved on
// an instance.
using ReservedForLookup = absl::FunctionRef<const Task*(const Instance&)>;

// Finds the best instance of one cluster for a shape, without scanning the fleet. The answer is
// exact, because an index only proposes instances in order and Fit decides.
//
// A shape starts on the general index for its order, which it shares with other shapes. The
// selector counts the instances that the shape has to step over there. Once those steps have cost
// as much as building a filtered index would, the shape gets one. So a constraint that is used once
// never builds an index, and one that is used often does not keep scanning.
class InstanceSelector {
 public:
  InstanceSelector(const Cluster& cluster, const Subnets& subnets);

  void OnInstanceChanged(const Instance& instance);
  // `change` is +1 if a task of `cohort` was placed on the instance, -1 if one is no longer wanted,
  // and 0 if one only changed its status.
  void OnTasksChanged(const Instance& instance, const std::string& cohort, int32_t change);

  // Returns the best among the instances that fit and that the task is least averse to, or null if
  // the shape fits nowhere. The GPU mix learns from the request either way.
  const Instance* Choose(const std::shared_ptr<const Shape>& shape, ReservedForLookup reserved_for,
                         const Aversion& aversion, Random& random);
  // Tells the GPU mix of a task that was placed before the server started.
  void LearnGpuRequest(const std::shared_ptr<const Shape>& shape);

  // Returns, for each resource, at least the most that any instance which takes work has free.
  Resources MostRoom();

  // Returns the work done since the last call, counted in checks of an instance.
  size_t TakeChecks() { return std::exchange(checks_, 0); }

 private:
  class Search;

  void TrackConstraints(const Shape& shape);
  const Instance* ChooseAmong(const std::shared_ptr<const Shape>& shape, FitTest fits,
                              Random& random);
  void CountWaste(const std::shared_ptr<const Shape>& shape, size_t steps);
  InstanceIndex& IndexFor(const std::shared_ptr<const Shape>& shape);
  InstanceIndex& Build(const std::string& key, const std::shared_ptr<const Shape>& shape,
                       bool filtered);
  void MarkStale(Slot slot);

  const Subnets& subnets_;
  std::vector<const Instance*> instances_;  // By slot.
  std::vector<Slot> free_slots_;
  absl::flat_hash_map<uint32_t, Slot> slots_;  // By ordinal.
  GpuMix mix_;
  absl::btree_map<std::string, std::unique_ptr<InstanceIndex>> indexes_;
  absl::flat_hash_map<std::string, size_t> wasted_steps_;  // By filter key.
  SpreadCounts spread_counts_;
  uint64_t searches_ = 0;
  size_t checks_ = 0;
};

}  // namespace berth
