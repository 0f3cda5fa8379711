#pragma once

#include <stop_token>

#include "absl/time/time.h"

namespace berth {

// Returns false, at once, if a stop is requested.
bool Sleep(absl::Duration duration, const std::stop_token& stop);

// By a clock that never steps, and that goes on while the machine is suspended.
absl::Duration SinceBoot();

}  // namespace berth
