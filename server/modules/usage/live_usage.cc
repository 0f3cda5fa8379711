#include "server/modules/usage/live_usage.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>

#include "protocol/usage.h"

namespace berth::usage {
namespace {

using agent::v1::GpuSample;
using agent::v1::UsageSamples;

// Samples outlast one heartbeat that is missed, but not two.
constexpr double kHeartbeatsWhileCurrent = 2.5;
// No host has more, and the sum of this much for every task still fits in 64 bits.
constexpr int64_t kLargestAmount = int64_t{1} << 40;

bool IsWellFormed(const UsageSamples& samples) {
  const auto is_column = [&](const auto& column) {
    return column.size() == samples.tasks_size() &&
           std::all_of(column.begin(), column.end(),
                       [](auto amount) { return std::cmp_less_equal(amount, kLargestAmount); });
  };
  const auto is_possible = [](const GpuSample& gpu) {
    return gpu.percent() <= 100 && std::in_range<int32_t>(gpu.memory_mib()) &&
           std::in_range<int32_t>(gpu.idle_seconds());
  };
  return samples.tasks_size() <= kMaxSampledTasks && samples.gpus_size() <= kMaxSampledGpus &&
         std::is_sorted(samples.tasks().begin(), samples.tasks().end()) &&
         is_column(samples.cpu()) && is_column(samples.memory_kib()) &&
         is_column(samples.received_bytes_per_second()) &&
         is_column(samples.sent_bytes_per_second()) &&
         std::all_of(samples.gpus().begin(), samples.gpus().end(), is_possible);
}

std::optional<int64_t> RateIfKnown(int64_t rate) {
  return rate > kUnknownRate ? std::optional(rate) : std::nullopt;
}

}  // namespace

LiveUsage::LiveUsage(Transaction& transaction, agents::AgentHub& hub) : transaction_(transaction) {
  hub.changes().heartbeat.Connect(this, &LiveUsage::OnHeartbeat);
  hub.changes().disconnected.Connect(this, &LiveUsage::OnDisconnected);
}

void LiveUsage::OnHeartbeat(InstanceId host, const agent::v1::Heartbeat& heartbeat,
                            absl::Duration period) {
  if (!heartbeat.has_usage() || !IsWellFormed(heartbeat.usage())) {
    hosts_.erase(host);
    return;
  }
  // The copy goes into the last one's memory, so it usually allocates nothing.
  HostSamples& kept = hosts_[host];
  kept.samples = heartbeat.usage();
  kept.current_until = transaction_.now() + period * kHeartbeatsWhileCurrent;
}

const UsageSamples* LiveUsage::CurrentSamplesOf(InstanceId host) const {
  const auto found = hosts_.find(host);
  if (found == hosts_.end() || found->second.current_until < transaction_.now()) return nullptr;
  return &found->second.samples;
}

UsageSum LiveUsage::Of(const Task& task) const {
  UsageSum sum;
  if (!task.holds_resources()) return sum;
  sum.tasks = 1;
  sum.reserved.Add(ResourcesTaken(task.task_template->reservation, *task.placement));

  // Only the task's own host is asked, so no agent can speak for another's tasks.
  const UsageSamples* samples = CurrentSamplesOf(task.placement->instance);
  if (samples == nullptr) return sum;
  const auto& keys = samples->tasks();
  const auto found = std::lower_bound(keys.begin(), keys.end(), task.id.high);
  if (found == keys.end() || *found != task.id.high) return sum;
  const auto row = static_cast<int>(found - keys.begin());

  sum.measured_tasks = 1;
  sum.reserved_by_measured = sum.reserved;
  sum.cpu = samples->cpu(row);
  sum.memory_kib = static_cast<int64_t>(samples->memory_kib(row));
  sum.received_bytes_per_second = RateIfKnown(samples->received_bytes_per_second(row));
  sum.sent_bytes_per_second = RateIfKnown(samples->sent_bytes_per_second(row));
  AddGpusOf(task, sum);
  return sum;
}

void LiveUsage::AddGpusOf(const Task& task, UsageSum& sum) const {
  const InstanceId host = task.placement->instance;
  for (const GpuGrant& grant : task.placement->gpus) {
    const GpuSample* gpu = FindGpu(host, grant.gpu_id);
    if (gpu == nullptr) continue;
    const int32_t booked = transaction_.state().FindInstance(host)->usage.GpuMilli(grant.gpu_id);
    const double part = static_cast<double>(grant.milli) / booked;
    sum.Add({.gpus = part * gpu->percent() / 100,
             .gpu_memory_mib = part * gpu->memory_mib(),
             .idle_gpus = IsIdle(*gpu) ? static_cast<double>(grant.milli) / kWholeGpu : 0});
  }
}

const GpuSample* LiveUsage::FindGpu(InstanceId host, absl::string_view gpu_id) const {
  const UsageSamples* samples = CurrentSamplesOf(host);
  if (samples == nullptr) return nullptr;
  for (const GpuSample& gpu : samples->gpus()) {
    if (gpu.id() == gpu_id) return &gpu;
  }
  return nullptr;
}

bool IsIdle(const GpuSample& gpu) { return absl::Seconds(gpu.idle_seconds()) >= kGpuIdleAfter; }

}  // namespace berth::usage
