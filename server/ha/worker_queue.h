#pragma once

#include <atomic>
#include <functional>
#include <utility>

#include "base/worker.h"
#include "server/ha/routed_request.h"

namespace berth {

// Serves requests in order on a thread of its own. An HTTP page can be slow to render, and
// forwarded requests arrive on the thread that also reads agents' heartbeats.
class WorkerQueue {
 public:
  // New requests are refused while either limit is reached.
  static constexpr size_t kMaxWaiting = 10'000;
  static constexpr size_t kMaxWaitingBytes = size_t{256} << 20;

  WorkerQueue(const char* thread_name, std::function<void(RoutedRequest)> serve)
      : serve_(std::move(serve)), worker_(thread_name) {}
  // Serves the requests that are still queued before it returns.
  ~WorkerQueue() = default;

  void Dispatch(RoutedRequest routed);

 private:
  const std::function<void(RoutedRequest)> serve_;
  std::atomic<size_t> waiting_ = 0;
  std::atomic<size_t> waiting_bytes_ = 0;
  Worker worker_;
};

}  // namespace berth
