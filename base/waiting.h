#pragma once

#include <stop_token>

#include "absl/time/time.h"

namespace berth {

// Sleeps for `duration`. Returns false as soon as a stop is requested.
bool Sleep(absl::Duration duration, const std::stop_token& stop);

// Returns the time since boot, from a clock that never jumps and keeps running during a suspend.
absl::Duration SinceBoot();

}  // namespace berth
