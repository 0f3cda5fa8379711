#pragma once

#include <compare>
#include <cstdint>

#include "scheduler/placement/fit/fit.h"
#include "scheduler/placement/gpu/gpu_mix.h"

namespace berth {

// Instances of one grade are alike to GPU packing: they have the same CPU and memory for each free
// GPU, to within a factor of two, and meet the same constraints. So the number of grades depends on
// how varied a fleet is, and not on its size.
struct GpuGrade {
  // Instances with no free GPU sort first, since a task can strand no GPU on them.
  enum Kind : uint8_t { kNoGpus, kNoneFree, kSomeFree };

  static GpuGrade Of(const Site& site, const GpuMix& mix);

  auto operator<=>(const GpuGrade&) const = default;

  Kind kind = kNoGpus;
  // The other members are 0 unless the kind is kSomeFree.
  uint8_t cpu_log2 = 0;
  uint8_t memory_log2 = 0;
  ConstraintBits met = 0;
};

}  // namespace berth
