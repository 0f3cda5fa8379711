#include "scheduler/placement/index/spread_counts.h"

namespace berth {
namespace {

bool Counts(const Instance& instance) { return !instance.drain && !instance.lost(); }

}  // namespace

const SpreadCounts::ByValue& SpreadCounts::Of(const std::string& cohort,
                                              const std::string& attribute) {
  const auto members = cluster_.cohorts.find(cohort);
  if (members == cluster_.cohorts.end()) return no_tasks_;
  const auto [counts, is_new] = counts_[cohort].try_emplace(attribute);
  if (is_new) {
    for (const auto& [ordinal, tasks] : members->second) {
      const Instance& instance = *cluster_.instances.at(ordinal);
      if (Counts(instance))
        counts->second[instance.attributes->Find(attribute).value_or("")] += tasks;
    }
  }
  return counts->second;
}

void SpreadCounts::OnCohortChanged(const std::string& cohort, const Instance& instance,
                                   int32_t change) {
  if (counts_.empty()) return;
  const auto found = counts_.find(cohort);
  if (found == counts_.end()) return;
  if (!cluster_.cohorts.contains(cohort)) {
    counts_.erase(found);
    return;
  }
  if (!Counts(instance)) return;
  for (auto& [attribute, counts] : found->second) {
    counts[instance.attributes->Find(attribute).value_or("")] += change;
  }
}

void SpreadCounts::OnAttributesChanged(const Instance& instance) {
  for (const auto& [cohort, tasks] : instance.usage.cohorts) counts_.erase(cohort);
}

}  // namespace berth
