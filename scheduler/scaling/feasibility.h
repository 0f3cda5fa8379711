#pragma once

#include <vector>

#include "scheduler/placement/explain/diagnosis.h"
#include "scheduler/scaling/offerings.h"

// This file decides what a capacity provider can do for work of one shape. Plans and explanations
// both use it, so the two cannot disagree.
namespace berth {

// The values go from the worst to the best.
enum class Feasibility {
  kNever,    // None of its machines, real or possible, could hold the work.
  kBlocked,  // A machine could, but the provider can launch none now.
  kOpen,     // It can launch a machine for the work.
};

// Returns the offerings that may be launched now. For a group that picks its own machines that is
// only the smallest, so that what is planned for it fits on whichever machine comes.
std::vector<const Offering*> OpenOfferings(const ProviderPool& pool,
                                           const std::vector<Offering>& offerings, absl::Time now);

class FeasibilityChecker {
 public:
  FeasibilityChecker(const Transaction& transaction, Placers& placers, Offerings& offerings)
      : transaction_(transaction),
        state_(transaction.state()),
        placers_(placers),
        offerings_(offerings) {}

  // `shape` must name this provider or none.
  Feasibility Of(const ProviderPool& pool, const Shape& shape);

  // Returns whether work should leave a provider with this feasibility for a better one in its
  // strategy.
  static bool ShouldLeave(Feasibility feasibility, const Shape& shape) {
    return feasibility == Feasibility::kNever ||
           (feasibility == Feasibility::kBlocked && shape.ordered);
  }

  // Scaler's functions of the same names describe these two.
  void ExplainScaling(const TaskTemplate& task_template, const Shape& shape, int32_t ahead,
                      Diagnosis& diagnosis);
  int32_t MostMachinesFor(const TaskTemplate& task_template, const Shape& shape);

 private:
  std::vector<const Provider*> Candidates(const TaskTemplate& task_template,
                                          const Shape& shape) const;
  // Subtracts from `ahead` the tasks that the provider's machines are already planned for.
  GroupFinding FindingFor(const Provider& provider, const TaskTemplate& task_template,
                          const Shape& shape, int32_t& ahead);
  outlook::Reason ExplainMisfit(const ProviderPool& pool, const Shape& shape);
  void ExplainDelay(const ProviderPool& pool, const Shape& shape, GroupFinding& finding);

  const Transaction& transaction_;
  const State& state_;
  Placers& placers_;
  Offerings& offerings_;
};

}  // namespace berth
