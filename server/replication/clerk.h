#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <utility>

#include "server/replication/errand.h"

namespace berth {

// Works through errands on a thread of its own. A page can take long to make, and a relayed request
// arrives on the thread that also reads heartbeats.
class Clerk {
 public:
  // Beyond either, errands are refused.
  static constexpr size_t kMaxWaiting = 10'000;
  static constexpr size_t kMaxWaitingBytes = size_t{256} << 20;

  Clerk(const char* thread_name, std::function<void(Errand)> serve);
  // Serves those that wait.
  ~Clerk() = default;

  void Take(Errand errand);

 private:
  void Work(const std::stop_token& stop);

  const std::function<void(Errand)> serve_;
  std::mutex mutex_;
  std::condition_variable_any arrived_;
  std::deque<Errand> waiting_;
  size_t waiting_bytes_ = 0;
  std::jthread thread_;
};

}  // namespace berth
