#include "base/backoff.h"

#include <random>

namespace berth {

absl::Duration Backoff::Delay(int64_t earlier) const {
  absl::Duration delay = first;
  for (; earlier > 0 && delay < longest; --earlier) delay = After(delay);
  return delay;
}

absl::Duration WithJitter(absl::Duration delay, double least_fraction) {
  thread_local std::minstd_rand random(std::random_device{}());
  return delay * std::uniform_real_distribution(least_fraction, 1.0)(random);
}

}  // namespace berth
