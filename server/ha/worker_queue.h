#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <thread>
#include <utility>

#include "base/mutex.h"
#include "server/ha/routed_request.h"

namespace berth {

// Serves requests in order on a thread of its own. An HTTP page can be slow to render, and
// forwarded requests arrive on the thread that also reads agents' heartbeats.
class WorkerQueue {
 public:
  // New requests are refused while either limit is reached.
  static constexpr size_t kMaxWaiting = 10'000;
  static constexpr size_t kMaxWaitingBytes = size_t{256} << 20;

  WorkerQueue(const char* thread_name, std::function<void(RoutedRequest)> serve);
  // Serves the requests that are still queued before it returns.
  ~WorkerQueue() = default;

  void Dispatch(RoutedRequest routed);

 private:
  void Work(const std::stop_token& stop);

  const std::function<void(RoutedRequest)> serve_;
  Mutex mutex_;
  std::condition_variable_any arrived_;
  std::deque<RoutedRequest> waiting_ ABSL_GUARDED_BY(mutex_);
  size_t waiting_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  std::jthread thread_;
};

}  // namespace berth
