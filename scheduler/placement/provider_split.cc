#include "scheduler/placement/provider_split.h"

#include <algorithm>
#include <limits>

#include "base/check.h"

namespace berth {

const std::string& NextProvider(const TaskTemplate& task_template, const ProviderCounts& counts) {
  const bool ordered = task_template.record.shape().ordered();
  const auto fullness = [&](const v1::CapacityProviderStrategyItem& item) {
    const auto count = counts.find(item.capacity_provider());
    const int32_t beyond_base = (count == counts.end() ? 0 : count->second) - item.base();
    if (beyond_base < 0) return -1.0;
    if (ordered) return 0.0;
    // Counting half of the next task keeps every total as near to the weights as whole tasks allow.
    return item.weight() > 0 ? (beyond_base + 0.5) / item.weight()
                             : std::numeric_limits<double>::max();
  };
  return std::ranges::min_element(task_template.record.strategy(), {}, fullness)
      ->capacity_provider();
}

ProviderCounts SplitOf(const TaskTemplate& task_template, int32_t tasks) {
  const auto& strategy = task_template.record.strategy();
  ProviderCounts counts;
  int64_t weights = 0;
  for (const v1::CapacityProviderStrategyItem& item : strategy) {
    tasks -= counts[item.capacity_provider()] = std::min(item.base(), tasks);
    weights += item.weight();
  }
  if (task_template.record.shape().ordered() || weights == 0) {
    counts[strategy[0].capacity_provider()] += tasks;
    return counts;
  }
  // Rounding can move only the last few tasks, so all the others are handed out in proportion.
  const int64_t settled = std::max(tasks - 2 * strategy.size(), 0);
  for (const v1::CapacityProviderStrategyItem& item : strategy) {
    const auto share = static_cast<int32_t>(settled * item.weight() / weights);
    counts[item.capacity_provider()] += share;
    tasks -= share;
  }
  for (; tasks > 0; --tasks) ++counts[NextProvider(task_template, counts)];
  return counts;
}

std::shared_ptr<const TaskTemplate> OnProvider(const State& state,
                                               const TaskTemplate& task_template,
                                               const std::string& provider) {
  store::v1::Launch record = task_template.Decode();
  record.set_capacity_provider(provider);
  record.mutable_shape()->set_provider(provider);
  absl::StatusOr<std::shared_ptr<const TaskTemplate>> moved =
      state.InternTaskTemplate(record.SerializeAsString());
  BERTH_CHECK(moved.ok());
  return *std::move(moved);
}

}  // namespace berth
