#pragma once

#include <cstdint>

#include "model/task.h"

namespace berth {

// A service's tasks wait with this priority, which is above any that a call or a queue can ask for.
inline constexpr int32_t kServicePriority = INT32_MAX;

inline int32_t PriorityOf(const TaskTemplate& task_template) {
  return task_template.in_service() ? kServicePriority : task_template.record.priority();
}

}  // namespace berth
