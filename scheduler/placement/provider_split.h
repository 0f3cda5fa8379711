#pragma once

#include <map>
#include <memory>
#include <string>

#include "model/state.h"

// These functions split tasks between the capacity providers of their strategy.
namespace berth {

using ProviderCounts = std::map<std::string, int32_t>;

inline bool IsSplit(const TaskTemplate& task_template) {
  return task_template.record.strategy_size() > 1;
}

// Returns the provider for the next task, given how many each has. A provider's base is met first.
// After that tasks go by weight, or to the first provider of an ordered strategy. IsSplit must be
// true.
const std::string& NextProvider(const TaskTemplate& task_template, const ProviderCounts& counts);

// Returns a copy of the template whose tasks go to another provider of the strategy.
std::shared_ptr<const TaskTemplate> OnProvider(const State& state,
                                               const TaskTemplate& task_template,
                                               const std::string& provider);

// Returns the counts that NextProvider would reach with this many tasks.
ProviderCounts SplitOf(const TaskTemplate& task_template, int32_t tasks);

}  // namespace berth
