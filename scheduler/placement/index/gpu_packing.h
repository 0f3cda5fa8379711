#pragma once

#include <optional>

#include "absl/functional/function_ref.h"
#include "scheduler/placement/gpu/gpu_mix.h"
#include "scheduler/placement/index/instance_index.h"

namespace berth {

// Returns the site of the instance in a slot if the task fits there.
using FitTest = absl::FunctionRef<std::optional<Site>(Slot)>;

// Chooses the instance for a task that names no strategy, or returns null if it fits nowhere. Each
// grade in the index proposes its fullest instance that fits. An instance with no free GPU wins
// outright. Otherwise the winner is the instance whose worth to the GPU mix the task would lower
// least, and among those the fullest.
const Instance* ChooseByGpuPacking(const Shape& shape, const InstanceIndex& index,
                                   const GpuMix& mix, FitTest fits);

}  // namespace berth
