#pragma once

#include <string>

#include "absl/container/flat_hash_map.h"
#include "model/state.h"

namespace berth {

// Counts a cohort's tasks for each value of an instance attribute, such as the zone. A count is
// computed when a strategy first asks for it, and is kept up to date from then on.
class SpreadCounts {
 public:
  using ByValue = absl::flat_hash_map<std::string, int32_t>;

  explicit SpreadCounts(const Cluster& cluster) : cluster_(cluster) {}

  // Tasks on draining and lost instances are about to be replaced, and do not count.
  // Instances that lack the attribute count under "". The result lasts until the next call.
  const ByValue& Of(const std::string& cohort, const std::string& attribute);

  // `change` is +1 if a task of the cohort was placed on the instance, and -1 if one is no longer
  // wanted.
  void OnCohortChanged(const std::string& cohort, const Instance& instance, int32_t change);

  void OnAttributesChanged(const Instance& instance);

 private:
  const Cluster& cluster_;
  // The keys are the cohort and then the attribute. Only cohorts that have tasks are here.
  absl::flat_hash_map<std::string, absl::flat_hash_map<std::string, ByValue>> counts_;
  const ByValue no_tasks_;
};

}  // namespace berth
