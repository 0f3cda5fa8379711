#pragma once

#include <cstdint>

namespace berth {

// An agent lets its engine choose host ports only from here up, so the server knows that a lower
// fixed port cannot be lost to a task that is starting.
inline constexpr int32_t kLowestDynamicPort = 32768;

}  // namespace berth
