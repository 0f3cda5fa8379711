#include "server/metrics/usage_metrics.h"

#include <optional>

namespace berth {
namespace {

struct GaugeName {
  const char* name;
  const char* help;
};

// Services and queues have the same figures, under names of their own.
struct UsageGaugeNames {
  GaugeName tasks;
  GaugeName used;
  GaugeName reserved;
  GaugeName traffic;
  GaugeName idle_gpus;
};

// The reference page finds a gauge's name and help by the call of this function.
constexpr GaugeName Gauge(const char* name, const char* help) { return {name, help}; }

constexpr UsageGaugeNames kServiceUsageNames{
    .tasks = Gauge("berth_service_usage_tasks",
                   "A service's placed tasks, by whether they have a current sample."),
    .used = Gauge("berth_service_usage",
                  "What its measured tasks use: CPU units, MiB of memory, busy GPUs or MiB of GPU "
                  "memory."),
    .reserved = Gauge("berth_service_reservation",
                      "What the same tasks reserve: CPU units, MiB of memory or GPUs."),
    .traffic = Gauge("berth_service_network_bytes_per_second", "What they receive and send."),
    .idle_gpus = Gauge("berth_service_idle_gpus", "GPUs that they hold and leave idle.")};

constexpr UsageGaugeNames kQueueUsageNames{
    .tasks = Gauge("berth_queue_usage_tasks",
                   "The placed tasks of a queue's jobs, by whether they have a current sample."),
    .used = Gauge("berth_queue_usage",
                  "What its measured tasks use: CPU units, MiB of memory, busy GPUs or MiB of GPU "
                  "memory."),
    .reserved = Gauge("berth_queue_reservation",
                      "What the same tasks reserve: CPU units, MiB of memory or GPUs."),
    .traffic = Gauge("berth_queue_network_bytes_per_second", "What they receive and send."),
    .idle_gpus = Gauge("berth_queue_idle_gpus", "GPUs that they hold and leave idle.")};

void AddUsageSum(const UsageGaugeNames& names, const prometheus::Labels& owner,
                 const usage::UsageSum& sum, GaugeSet& set) {
  // A figure that is not known has no series, since a 0 would look like a measurement.
  const auto add = [&](const GaugeName& gauge, const char* label, const char* value,
                       std::optional<double> figure) {
    prometheus::Labels labels = owner;
    labels.emplace(label, value);
    if (figure) set.Set(gauge.name, gauge.help, labels, *figure);
  };
  add(names.tasks, "state", "measured", sum.measured_tasks);
  add(names.tasks, "state", "unmeasured", sum.tasks - sum.measured_tasks);
  if (sum.measured_tasks == 0) return;

  add(names.used, "resource", "cpu", sum.cpu);
  add(names.used, "resource", "memory", sum.memory_mib());
  add(names.used, "resource", "gpu", sum.gpus);
  add(names.used, "resource", "gpu_memory", sum.gpu_memory_mib);
  const ResourceTotals& held = sum.reserved_by_measured;
  add(names.reserved, "resource", "cpu", held.cpu());
  add(names.reserved, "resource", "memory", held.memory_mib());
  add(names.reserved, "resource", "gpu", static_cast<double>(held.gpu_milli()) / kWholeGpu);
  add(names.traffic, "direction", "received", sum.received_bytes_per_second);
  add(names.traffic, "direction", "sent", sum.sent_bytes_per_second);
  set.Set(names.idle_gpus.name, names.idle_gpus.help, owner, sum.idle_gpus);
}

}  // namespace

void AddUsageGauges(const usage::UsageGauges& gauges, GaugeSet& set) {
  for (const auto& [key, sum] : gauges.services()) {
    AddUsageSum(kServiceUsageNames, {{"cluster", key.first}, {"service", key.second}}, sum, set);
  }
  for (const auto& [queue, sum] : gauges.queues()) {
    AddUsageSum(kQueueUsageNames, {{"queue", queue}}, sum, set);
  }
  set.Set("berth_tasks_without_usage_metrics",
          "Tasks of the services and queues beyond the limits of those with series of use.", {},
          static_cast<double>(gauges.tasks_left_out()));
}

}  // namespace berth
