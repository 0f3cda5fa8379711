#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "agent/core/usage_reading.h"
#include "berth/agent/v1/state.pb.h"
#include "berth/agent/v1/usage.pb.h"
#include "berth/v1/usage.pb.h"

namespace berth::agent {

// Turns one task's readings into two things: the sample of what it uses now, which is only in
// memory, and the totals of its whole run, which are saved with its progress.
class UsageMeter {
 public:
  // Adds a reading to the totals in `progress`. Returns whether they are now worth saving, which is
  // about once a minute, when the peak has grown by a tenth, and when the task has ended.
  bool Record(UsageReading reading, absl::Time now, v1::TaskProgress& progress);

  // Adds the task's sample, unless it lacks two readings of which the later is recent.
  void AddSampleTo(absl::string_view task_id, absl::Time now, v1::UsageSamples& samples) const;

 private:
  std::optional<UsageReading> previous_;
  std::optional<UsageReading> latest_;
  absl::Time latest_arrived_at_;
  // By device id, the latest reading in which the GPU was busy, or else its first.
  std::map<std::string, absl::Duration> quiet_since_;
  int64_t saved_peak_bytes_ = 0;
};

// Adds a GPU to the samples. One that is there already keeps the longer of its two idle times.
void AddGpuSample(const GpuReading& gpu, absl::Duration idle, v1::UsageSamples& samples);

// Returns what a task used, given when its last container ended.
::berth::v1::UsageSummary SummaryOf(const v1::UsageTotals& totals, int64_t ended_at);

}  // namespace berth::agent
