#pragma once

#include <cstdint>

#include "absl/time/time.h"

// What the agent, the server and the CLI agree on about measured use.
namespace berth {

// One heartbeat has samples of at most this many tasks, and of at most this many GPUs.
inline constexpr int kMaxSampledTasks = 10'000;
inline constexpr int kMaxSampledGpus = 256;

// Stands for a rate of traffic that is not known.
inline constexpr int64_t kUnknownRate = -1;

// A GPU is idle once a task has held it this long, and it was never this busy.
inline constexpr absl::Duration kGpuIdleAfter = absl::Seconds(10);
inline constexpr int32_t kGpuBusyPercent = 5;

}  // namespace berth
