#pragma once

#include <cstdint>

#include "absl/time/time.h"

// These are the agent's defaults that the server also has to know.
namespace berth {

// The number of network interfaces (ENIs) that a host registers.
inline constexpr int32_t kDefaultEnis = 64;

// How long a container has between its stop signal and SIGKILL.
inline constexpr absl::Duration kDefaultStopTimeout = absl::Seconds(30);

}  // namespace berth
