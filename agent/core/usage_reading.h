#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"

// What a runtime measures.
namespace berth::agent {

// A runtime takes a reading of each running task this often. It is shorter than a heartbeat, so
// that each heartbeat has a new sample.
inline constexpr absl::Duration kUsageInterval = absl::Seconds(3);
// A reading that has not been replaced for this long no longer says what is used now.
inline constexpr absl::Duration kUsageLifetime = absl::Seconds(9);

struct GpuReading {
  std::string id;
  int32_t percent = 0;  // How busy the whole device is.
  int32_t memory_mib = 0;
};

struct TrafficCounters {
  int64_t received_bytes = 0;
  int64_t sent_bytes = 0;
};

// The counters of all of a task's containers at one moment. CPU time and traffic count from the
// task's start, but can go back when a container ends.
struct UsageReading {
  absl::Duration at;  // On a clock that never jumps.
  int64_t cpu_micros = 0;
  int64_t working_set_bytes = 0;
  // The inactive file cache, which the kernel charges to the task and the working set leaves out.
  int64_t cache_bytes = 0;
  // The most that was ever charged to the task, with that cache. It is 0 if it is not known.
  int64_t high_water_bytes = 0;
  std::optional<TrafficCounters> traffic;  // Absent if the task has no network of its own.
  std::vector<GpuReading> gpus;
};

}  // namespace berth::agent
