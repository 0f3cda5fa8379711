#include "server/engine/engine_clock.h"

#include <algorithm>
#include <ctime>

#include "absl/time/clock.h"

namespace berth {
namespace {

constexpr absl::Duration kClockResolution = absl::Microseconds(1);
constexpr int kSlowdownDivisor = 10;

// A step forward of no more than this is followed at once. The two clocks are not read at the same
// instant, so they always differ a little.
constexpr absl::Duration kTrivialStep = absl::Seconds(1);

// NTP has usually set the clock by the time that a machine has been up for this long.
constexpr absl::Duration kTimeToSetClock = absl::Minutes(10);

}  // namespace

SystemTime SystemTime::Now() {
  // Unlike the monotonic clock, this one also counts the time for which the machine is suspended.
  timespec uptime{};
  clock_gettime(CLOCK_BOOTTIME, &uptime);
  return {absl::FromUnixMicros(absl::ToUnixMicros(absl::Now())),
          absl::Microseconds(absl::ToInt64Microseconds(absl::DurationFromTimespec(uptime)))};
}

void EngineClock::StartAfter(absl::Time last_commit) {
  if (now_ < last_commit) now_ = last_commit + kClockResolution;
}

void EngineClock::Advance(const SystemTime& system) {
  const absl::Duration elapsed = system.uptime - system_.uptime;
  system_ = system;
  now_ += elapsed;
  const absl::Duration step = system.wall - now_;
  if (step > doubted_step_ + kTrivialStep) {
    doubted_step_ = step;
    follow_at_ = now_ + std::min(step, kLongestDoubt);
  }
  if (step > kTrivialStep && now_ < follow_at_ && system.uptime >= kTimeToSetClock) return;
  doubted_step_ = absl::ZeroDuration();
  follow_at_ = absl::InfiniteFuture();
  const int64_t slowdown = absl::ToInt64Microseconds(elapsed) / kSlowdownDivisor;
  now_ = std::max(system.wall, now_ - absl::Microseconds(slowdown));
}

}  // namespace berth
