#pragma once

#include <grpcpp/client_context.h>

#include <atomic>
#include <cstdint>
#include <deque>
#include <string>
#include <thread>
#include <vector>

namespace berth::bench {

// Streams of WatchEvents, which read and drop all that they are sent until this object goes.
class Watchers {
 public:
  Watchers(const std::string& address, const std::string& cluster, int count);
  ~Watchers();

 private:
  std::deque<grpc::ClientContext> contexts_;
  std::atomic<int> greeted_ = 0;
  std::vector<std::jthread> readers_;
};

}  // namespace berth::bench
