#pragma once

#include <chrono>
#include <stop_token>

#include "absl/time/time.h"
#include "scheduler/scaling/driver_call.h"

namespace berth {

// Limits one call, which must end when its time is up or when the server stops.
class CallDeadline {
 public:
  CallDeadline(absl::Duration limit, std::stop_token stop)
      : limit_(limit), stop_(std::move(stop)) {}

  absl::Duration limit() const { return limit_; }
  absl::Duration left() const {
    return limit_ - absl::FromChrono(std::chrono::steady_clock::now() - began_);
  }
  bool expired() const { return left() <= absl::ZeroDuration(); }
  const std::stop_token& stop() const { return stop_; }

 private:
  const std::chrono::steady_clock::time_point began_ = std::chrono::steady_clock::now();
  const absl::Duration limit_;
  const std::stop_token stop_;
};

// Manages one group's machines. Each call blocks a thread of its own, and several can run at once.
class GroupDriver {
 public:
  virtual ~GroupDriver() = default;

  // `server` is the HOST:PORT that machines dial. A listing fills in `result`.
  virtual absl::Status Run(const DriverCall& call, const std::string& server,
                           const CallDeadline& deadline, DriverResult& result) = 0;
};

}  // namespace berth
