#pragma once

#include <cstdint>

namespace berth {

// ECS measures CPU in units, of which one vCPU has this many.
inline constexpr int32_t kCpuUnitsPerVcpu = 1024;

}  // namespace berth
