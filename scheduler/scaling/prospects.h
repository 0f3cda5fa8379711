#pragma once

#include <vector>

#include "scheduler/placement/diagnosis.h"
#include "scheduler/scaling/offerings.h"

// This file decides what a capacity provider can do for work of one shape. Plans and explanations
// both use it, so the two cannot disagree.
namespace berth {

// The values go from the worst to the best.
enum class Prospect {
  kNever,    // None of its machines, real or possible, could hold the work.
  kBlocked,  // A machine could, but the provider can launch none now.
  kOpen,     // It can launch a machine for the work.
};

// Returns the offerings that may be launched now. For a group that picks its own machines that is
// only the smallest, so that what is planned for it fits on whichever machine comes.
std::vector<const Offering*> OpenOfferings(const Pool& pool, const std::vector<Offering>& offerings,
                                           absl::Time now);

class Prospects {
 public:
  Prospects(const Transaction& transaction, Placers& placers, Offerings& offerings)
      : transaction_(transaction),
        state_(transaction.state()),
        placers_(placers),
        offerings_(offerings) {}

  // `shape` must name this provider or none.
  Prospect Of(const Pool& pool, const Shape& shape);

  // Returns whether work should leave a provider with this feasibility for a better one in its
  // strategy.
  static bool ShouldLeave(Prospect prospect, const Shape& shape) {
    return prospect == Prospect::kNever || (prospect == Prospect::kBlocked && shape.ordered);
  }

  // Scaler's functions of the same names describe these two.
  void Amend(const Launch& launch, const Shape& shape, int32_t ahead, Diagnosis& diagnosis);
  int32_t MostMachinesFor(const Launch& launch, const Shape& shape);

 private:
  std::vector<const Provider*> Candidates(const Launch& launch, const Shape& shape) const;
  // Subtracts from `ahead` the tasks that the provider's machines are already planned for.
  GroupFinding Examine(const Provider& provider, const Launch& launch, const Shape& shape,
                       int32_t& ahead);
  void ExplainMisfit(const Pool& pool, const Shape& shape, GroupFinding& finding);
  void ExplainDelay(const Pool& pool, const Shape& shape, GroupFinding& finding);

  const Transaction& transaction_;
  const State& state_;
  Placers& placers_;
  Offerings& offerings_;
};

}  // namespace berth
