#pragma once

#include <cstdint>

namespace berth {

// ECS measures CPU in units, of which one core has this many.
inline constexpr int32_t kCpuUnitsPerCore = 1024;

}  // namespace berth
