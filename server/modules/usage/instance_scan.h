#pragma once

#include <cstdint>
#include <iterator>

#include "absl/functional/function_ref.h"
#include "model/state.h"

namespace berth::usage {

// Goes through a cluster's instances over several turns, in the order of their registration.
class InstanceScan {
 public:
  // A step ends with the instance that brings it to this many instances and tasks.
  static constexpr int64_t kStepSize = 500;

  // Visits the next instances, and returns whether any are left.
  bool Step(const Cluster& cluster, absl::FunctionRef<void(const Instance&)> visit) {
    auto next = cluster.instances.upper_bound(last_ordinal_);
    for (int64_t seen = 0; next != cluster.instances.end() && seen < kStepSize; ++next) {
      visit(*next->second);
      seen += 1 + std::ssize(next->second->tasks);
      last_ordinal_ = next->first;
    }
    return next != cluster.instances.end();
  }

 private:
  uint32_t last_ordinal_ = 0;
};

}  // namespace berth::usage
