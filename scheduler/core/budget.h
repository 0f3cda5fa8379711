#pragma once

#include <cstddef>
#include <cstdint>

#include "model/task.h"

// The scheduler has no clock, so a slice's budget counts work, in units of one plain placement.
// That is 10 to 20 microseconds. Whoever does more than that in one step takes more than one unit.
namespace berth {

// Checking a shape against this many instances, or this many shapes against one, costs one unit.
inline constexpr size_t kChecksPerUnit = 50;

// Returns the cost of creating, placing or stopping a task. Each change writes the task's template
// twice, in its record and in its event, and every later call waits for that write.
inline int32_t CostOfChanging(const TaskTemplate& task_template) {
  constexpr size_t kBytesPerUnit = 1024;
  return 1 + static_cast<int32_t>(task_template.encoded.size() / kBytesPerUnit);
}

}  // namespace berth
