#pragma once

#include <functional>

#include "absl/container/btree_map.h"
#include "agent/core/clock.h"

namespace berth::agent {

// The scheduled callbacks of a real or fake Clock. Times are durations since an origin that the
// owner chooses. It is not thread-safe.
class TimerQueue {
 public:
  TimerId Add(absl::Duration due, std::function<void()> callback);
  void Cancel(TimerId id) { callbacks_.erase(id); }

  // Returns the earliest due time, or an infinite duration if the queue is empty.
  absl::Duration NextDue() const;
  // Runs the earliest callback, if it is due by `now`.
  bool RunOne(absl::Duration now);

 private:
  absl::btree_map<TimerId, std::function<void()>> callbacks_;
  uint64_t last_sequence_ = 0;
};

}  // namespace berth::agent
