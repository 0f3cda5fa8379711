#include "base/waiting.h"

#include <condition_variable>
#include <ctime>
#include <mutex>

namespace berth {

bool Sleep(absl::Duration duration, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, absl::ToChronoMicroseconds(duration),
                                         [] { return false; });
  return !stop.stop_requested();
}

absl::Duration SinceBoot() {
  timespec now{};
  clock_gettime(CLOCK_BOOTTIME, &now);
  return absl::DurationFromTimespec(now);
}

}  // namespace berth
