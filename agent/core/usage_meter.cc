#include "agent/core/usage_meter.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/numbers.h"
#include "protocol/cpu_units.h"
#include "protocol/usage.h"

namespace berth::agent {
namespace {

constexpr int64_t kReadingsBetweenSaves = 20;
constexpr int64_t kKib = 1024;
constexpr size_t kSampleKeyDigits = 16;
// Setting a container up takes CPU time before its run begins, which would swamp a shorter run.
constexpr absl::Duration kShortestRun = absl::Seconds(1);

// Returns 0 if no container has started.
int64_t EarliestStart(const v1::TaskProgress& progress) {
  int64_t earliest = 0;
  for (const v1::ContainerProgress& run : progress.containers()) {
    if (run.started_at() != 0 && (earliest == 0 || run.started_at() < earliest)) {
      earliest = run.started_at();
    }
  }
  return earliest;
}

// A spike between two readings shows only in the kernel's high-water mark, which counts the file
// cache too. So if the mark has risen since the last reading, the cache is taken out of it. A task
// that only reads files then has a small peak, and not one that is as large as its limit.
int64_t PeakSinceLastReading(const UsageReading& reading, const v1::UsageTotals& totals) {
  if (reading.high_water_bytes <= totals.last_high_water_bytes()) return reading.working_set_bytes;
  const int64_t cache = std::max(reading.cache_bytes, totals.last_cache_bytes());
  return std::max(reading.working_set_bytes, reading.high_water_bytes - cache);
}

// These cover all the time since the last reading, even if no agent ran meanwhile.
void AddKernelCounters(const UsageReading& reading, v1::UsageTotals& totals) {
  const int64_t cpu_micros = std::max<int64_t>(reading.cpu_micros - totals.last_cpu_micros(), 0);
  totals.set_cpu_micros(totals.cpu_micros() + cpu_micros);
  totals.set_peak_memory_bytes(
      std::max(totals.peak_memory_bytes(), PeakSinceLastReading(reading, totals)));
  totals.set_last_cpu_micros(reading.cpu_micros);
  totals.set_last_high_water_bytes(reading.high_water_bytes);
  totals.set_last_cache_bytes(reading.cache_bytes);
}

void AddToMeans(const UsageReading& reading, v1::UsageTotals& totals) {
  totals.set_readings(totals.readings() + 1);
  totals.set_memory_kib_sum(totals.memory_kib_sum() + reading.working_set_bytes / kKib);
  for (const GpuReading& gpu : reading.gpus) {
    totals.set_gpu_readings(totals.gpu_readings() + 1);
    totals.set_gpu_percent_sum(totals.gpu_percent_sum() + gpu.percent);
    totals.set_peak_gpu_memory_mib(std::max(totals.peak_gpu_memory_mib(), gpu.memory_mib));
  }
}

int32_t CpuUnitsUsed(int64_t cpu_micros, absl::Duration over) {
  const double vcpus = absl::FDivDuration(absl::Microseconds(cpu_micros), over);
  return static_cast<int32_t>(std::lround(vcpus * kCpuUnitsPerVcpu));
}

int64_t BytesPerSecond(int64_t before, int64_t after, absl::Duration over) {
  if (after < before) return kUnknownRate;
  return std::llround(static_cast<double>(after - before) / absl::ToDoubleSeconds(over));
}

// It rounds up, because people size their tasks by the result.
int32_t WholeMib(int64_t kib) { return static_cast<int32_t>((kib + kKib - 1) / kKib); }

}  // namespace

bool UsageMeter::Record(UsageReading reading, absl::Time now, v1::TaskProgress& progress) {
  if (!progress.has_usage()) {
    const int64_t began_at = EarliestStart(progress);
    if (began_at == 0) return false;
    progress.mutable_usage()->set_began_at(began_at);
  }
  v1::UsageTotals& totals = *progress.mutable_usage();
  totals.set_read_at(absl::ToUnixMicros(now));
  AddKernelCounters(reading, totals);
  // The memory of a task whose containers have ended is free again, and says nothing of its run.
  if (std::ranges::count(progress.status().containers(), v1::PHASE_RUNNING,
                         &v1::ContainerStatus::phase) == 0) {
    return true;
  }

  AddToMeans(reading, totals);
  for (const GpuReading& gpu : reading.gpus) {
    absl::Duration& since = quiet_since_.try_emplace(gpu.id, reading.at).first->second;
    if (gpu.percent >= kGpuBusyPercent) since = reading.at;
  }
  previous_ = std::exchange(latest_, std::move(reading));
  latest_arrived_at_ = now;

  const bool has_grown = totals.peak_memory_bytes() > saved_peak_bytes_ + saved_peak_bytes_ / 10;
  if (!has_grown && totals.readings() % kReadingsBetweenSaves != 0) return false;
  saved_peak_bytes_ = totals.peak_memory_bytes();
  return true;
}

void UsageMeter::AddSampleTo(absl::string_view task_id, absl::Time now,
                             v1::UsageSamples& samples) const {
  if (!previous_ || absl::AbsDuration(now - latest_arrived_at_) > kUsageLifetime) return;
  const absl::Duration between = latest_->at - previous_->at;
  const int64_t cpu_micros = latest_->cpu_micros - previous_->cpu_micros;
  uint64_t key = 0;
  // After a counter has gone back, no sample is better than one that shows a false dip.
  if (between <= absl::ZeroDuration() || cpu_micros < 0 ||
      samples.tasks_size() == kMaxSampledTasks ||
      !absl::SimpleHexAtoi(task_id.substr(0, kSampleKeyDigits), &key)) {
    return;
  }
  samples.add_tasks(key);
  samples.add_cpu(CpuUnitsUsed(cpu_micros, between));
  samples.add_memory_kib(latest_->working_set_bytes / kKib);
  const auto rate_of = [&](int64_t TrafficCounters::*counter) {
    if (!previous_->traffic || !latest_->traffic) return kUnknownRate;
    return BytesPerSecond(*previous_->traffic.*counter, *latest_->traffic.*counter, between);
  };
  samples.add_received_bytes_per_second(rate_of(&TrafficCounters::received_bytes));
  samples.add_sent_bytes_per_second(rate_of(&TrafficCounters::sent_bytes));
  for (const GpuReading& gpu : latest_->gpus) {
    AddGpuSample(gpu, latest_->at - quiet_since_.at(gpu.id), samples);
  }
}

void AddGpuSample(const GpuReading& gpu, absl::Duration idle, v1::UsageSamples& samples) {
  const auto idle_seconds = static_cast<uint32_t>(absl::ToInt64Seconds(idle));
  for (v1::GpuSample& known : *samples.mutable_gpus()) {
    if (known.id() != gpu.id) continue;
    return known.set_idle_seconds(std::max(known.idle_seconds(), idle_seconds));
  }
  if (samples.gpus_size() == kMaxSampledGpus) return;
  v1::GpuSample& sample = *samples.add_gpus();
  sample.set_id(gpu.id);
  sample.set_percent(gpu.percent);
  sample.set_memory_mib(gpu.memory_mib);
  sample.set_idle_seconds(idle_seconds);
}

::berth::v1::UsageSummary SummaryOf(const v1::UsageTotals& totals, int64_t ended_at) {
  // If the counters went with the containers, or in a reboot, they cover less than the whole run.
  const absl::Duration measured =
      absl::Microseconds(std::min(ended_at, totals.read_at()) - totals.began_at());
  ::berth::v1::UsageSummary summary;
  summary.set_cpu_millis(absl::ToInt64Milliseconds(absl::Microseconds(totals.cpu_micros())));
  summary.set_mean_cpu(CpuUnitsUsed(totals.cpu_micros(), std::max(measured, kShortestRun)));
  summary.set_peak_memory_mib(WholeMib(totals.peak_memory_bytes() / kKib));
  if (totals.readings() > 0) {
    summary.set_mean_memory_mib(WholeMib(totals.memory_kib_sum() / totals.readings()));
  }
  if (const int64_t count = totals.gpu_readings(); count > 0) {
    summary.set_mean_gpu_percent(
        static_cast<int32_t>((totals.gpu_percent_sum() + count / 2) / count));
    summary.set_peak_gpu_memory_mib(totals.peak_gpu_memory_mib());
  }
  return summary;
}

}  // namespace berth::agent
