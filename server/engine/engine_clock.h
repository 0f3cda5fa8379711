#pragma once

#include "absl/time/time.h"

namespace berth {

// One reading of the machine's two clocks.
struct SystemTime {
  // Reads both in whole microseconds, which is what records hold.
  static SystemTime Now();

  absl::Time wall;        // The time of day, which an operator or NTP can step.
  absl::Duration uptime;  // The time since the machine booted, which nobody can step.
};

// The engine's time. It is the wall clock's time while that behaves, and it never goes back, so
// records and timers can be compared without allowing for a step.
//
// When the wall clock steps back, the engine's time goes on at nine tenths of the real rate until
// the wall clock has caught up. Timers therefore keep running, and an hour is made up in ten.
//
// A step forward cannot be undone once it has been followed, and it expires whatever has a
// deadline. So the engine's time goes on at the real rate, and follows the step only after it has
// lasted as long as it is large, or for kLongestDoubt. A clock that is a year ahead for a minute
// changes nothing. The exception is a step soon after the machine has booted, which is how NTP
// corrects a clock that started behind. That one is followed at once.
class EngineClock {
 public:
  static constexpr absl::Duration kLongestDoubt = absl::Hours(1);

  explicit EngineClock(const SystemTime& system) : system_(system), now_(system.wall) {}

  // Moves past the time of an earlier engine's last commit, if the wall clock is behind that.
  void StartAfter(absl::Time last_commit);
  void Advance(const SystemTime& system);

  absl::Time now() const { return now_; }
  // Returns how far the engine's time is ahead of the wall clock. It is negative when behind.
  absl::Duration offset() const { return now_ - system_.wall; }
  // Returns when a step forward will be followed, or InfiniteFuture if there has been none.
  absl::Time follow_at() const { return follow_at_; }

 private:
  SystemTime system_;
  absl::Time now_;
  absl::Time follow_at_ = absl::InfiniteFuture();
  absl::Duration doubted_step_;
};

}  // namespace berth
