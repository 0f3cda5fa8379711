#include "scheduler/placement/gpu/gpu_grade.h"

#include <algorithm>
#include <bit>

namespace berth {

GpuGrade GpuGrade::Of(const Site& site, const GpuMix& mix) {
  if (site.instance.gpus.empty()) return {kNoGpus};
  const int32_t free_milli = site.Free(Resource::kGpu);
  if (free_milli <= 0) return {kNoneFree};
  // Less than one free device counts as one. Otherwise the small remainders on full instances would
  // account for most of the grades.
  const auto log2_per_gpu = [&](uint64_t amount) {
    return static_cast<uint8_t>(
        std::bit_width(amount * kWholeGpu / std::max(free_milli, kWholeGpu)));
  };
  return {kSomeFree, log2_per_gpu(site.Free(Resource::kCpu)),
          log2_per_gpu(site.Free(Resource::kMemory)), mix.MetBy(site.instance)};
}

}  // namespace berth
