#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <optional>
#include <utility>

#include "absl/time/time.h"

namespace berth::agent {

struct TimerId {
  int64_t due_nanos = 0;
  uint64_t sequence = 0;

  auto operator<=>(const TimerId&) const = default;
};

// The clock of the agent's thread. Callbacks run on that thread in the order of their due times,
// and never from inside Schedule.
class Clock {
 public:
  virtual ~Clock() = default;

  // Returns the wall-clock time. It can jump, but a jump does not affect scheduled delays.
  virtual absl::Time Now() const = 0;
  virtual TimerId Schedule(absl::Duration delay, std::function<void()> callback) = 0;
  // Does nothing if the callback has run.
  virtual void Cancel(TimerId id) = 0;

  int64_t NowMicros() const { return absl::ToUnixMicros(Now()); }
};

// Holds at most one scheduled callback, and cancels it when the timer is destroyed.
class Timer {
 public:
  explicit Timer(Clock& clock) : clock_(clock) {}
  Timer(Timer&& other) noexcept : clock_(other.clock_), id_(std::exchange(other.id_, {})) {}
  ~Timer() { Cancel(); }

  void Set(absl::Duration delay, std::function<void()> callback) {
    Cancel();
    id_ = clock_.Schedule(delay, std::move(callback));
  }

  void Cancel() {
    if (id_) clock_.Cancel(*std::exchange(id_, {}));
  }

 private:
  Clock& clock_;
  std::optional<TimerId> id_;
};

}  // namespace berth::agent
