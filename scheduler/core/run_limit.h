#pragma once

#include "absl/time/time.h"
#include "model/task.h"

namespace berth {

// Returns when the task reaches its run time limit, or absl::InfiniteFuture() if it has no limit or
// has not begun.
inline absl::Time RunLimitOf(const Task& task) {
  // The clock starts when the images are pulled. A task stays PENDING while some of its containers
  // wait for others, and those others could otherwise run for ever.
  const absl::Time began =
      HasHappened(task.pull_stopped_at) ? task.pull_stopped_at : task.started_at;
  const int32_t seconds = task.task_template->record.max_run_seconds();
  return HasHappened(began) && seconds > 0 ? began + absl::Seconds(seconds)
                                           : absl::InfiniteFuture();
}

}  // namespace berth
