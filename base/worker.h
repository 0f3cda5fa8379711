#pragma once

#include <absl/functional/any_invocable.h>

#include <condition_variable>
#include <deque>
#include <stop_token>
#include <thread>
#include <vector>

#include "base/mutex.h"

namespace berth {

// Starts functions in order, on threads of its own. Any thread may post one. Its owner must limit
// how many wait.
class Worker {
 public:
  explicit Worker(const char* thread_name, int threads = 1);
  // Runs the functions that are still queued before it returns.
  ~Worker() = default;

  void Post(absl::AnyInvocable<void()> work);

 private:
  void Run(const std::stop_token& stop);

  Mutex mutex_;
  std::condition_variable_any posted_;
  std::deque<absl::AnyInvocable<void()>> waiting_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::jthread> threads_;
};

}  // namespace berth
