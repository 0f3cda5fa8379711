#pragma once

#include <algorithm>
#include <cstdint>

#include "absl/time/time.h"

namespace berth {

// A schedule of delays that grow exponentially up to a limit. It holds no state, so a caller
// declares one as a constant and counts its own retries, which it may also store.
struct Backoff {
  // Returns the delay that follows `earlier` delays: `first` for 0 or less, then `first * factor`,
  // and so on up to `longest`.
  absl::Duration Delay(int64_t earlier) const;
  // Returns the delay that follows `delay`, for a caller that keeps that instead of a count.
  absl::Duration After(absl::Duration delay) const { return std::min(delay * factor, longest); }

  absl::Duration first;
  absl::Duration longest;
  double factor = 2;
};

// Returns a random duration between `least_fraction` of `delay` and all of it, so that clients that
// failed together do not retry together. It is not seeded, so simulated code must not call it.
absl::Duration WithJitter(absl::Duration delay, double least_fraction);

}  // namespace berth
