#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "model/job_spec.h"
#include "scheduler/placement/placers.h"

namespace berth {

// Computes a job's needs from its definition and its overrides, which must be valid.
store::v1::JobNeeds NeedsOf(const State& state, const JobSpec& spec,
                            std::span<const std::string> clusters);

// Returns INVALID_ARGUMENT if a part's constraints are not valid.
absl::Status CheckShapes(const State& state, Placers& placers, const store::v1::JobNeeds& needs);

// Returns a template that stands for any task of this part in this cluster, for asking whether
// there is room.
std::shared_ptr<const TaskTemplate> SampleTemplate(const State& state,
                                                   const store::v1::JobPart& part,
                                                   const std::string& cluster, int32_t priority);

// Builds the task templates of one attempt. It must not outlive its arguments.
class AttemptTemplates {
 public:
  // `attempt` counts from 1. `placements` are in the order of the job's parts.
  AttemptTemplates(const State& state, const Job& job, int32_t index,
                   const ComputeEnvironment& environment, int32_t attempt,
                   std::span<const Placement> placements);

  int32_t main_node() const { return nodes_.main_node(); }
  // Returns the index of the node's entry in `placements`.
  int32_t PlacementIndexOf(int32_t node) const { return slots_[node].placement; }
  // Returns the address at which the other nodes reach this one.
  const std::string& AddressOf(int32_t node) const;
  std::shared_ptr<const TaskTemplate> TemplateOf(int32_t node) const;

 private:
  struct NodeSlot {
    int32_t range = 0;
    int32_t part = 0;
    int32_t placement = 0;
  };

  void AddVariables(const JobRef& ref, v1::ContainerOverride& container) const;

  const State& state_;
  const Job& job_;
  const int32_t index_;
  const ComputeEnvironment& environment_;
  const int32_t attempt_;
  const std::span<const Placement> placements_;
  const JobSpec spec_;
  const v1::NodeProperties nodes_;
  std::vector<NodeSlot> slots_;  // By node.
};

}  // namespace berth
