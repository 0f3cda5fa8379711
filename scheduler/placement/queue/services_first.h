#pragma once

#include "model/task.h"
#include "scheduler/placement/fit/fit.h"
#include "scheduler/placement/fit/service_priority.h"
#include "scheduler/placement/queue/queue_position.h"

// A service's tasks wait ahead of all other work. A service asks for a bounded number of tasks and
// is down without them, while a queue of jobs can be endless and is only delayed.
namespace berth {

inline QueuePosition PositionOf(const Task& task) {
  return {-PriorityOf(*task.task_template), task.ordinal};
}

// Returns whether the task is part of a job or has a time limit.
bool IsSureToEnd(const Task& task);

// Whether an instance will have room for a service's task, if nothing else is placed there.
enum class RoomOutlook {
  kNever,    // The tasks that services want to keep leave too little.
  kPerhaps,  // A standalone task that may run for ever has to end first.
  kSurely,
};

// It looks at every task on the instance.
RoomOutlook OutlookFor(const Shape& shape, const Site& site);

}  // namespace berth
