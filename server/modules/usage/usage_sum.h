#pragma once

#include <cstdint>
#include <optional>

#include "model/resources.h"

namespace berth::usage {

// What one task, or any number of them, reserves and uses now.
struct UsageSum {
  void Add(const UsageSum& other) {
    tasks += other.tasks;
    reserved.Add(other.reserved);
    measured_tasks += other.measured_tasks;
    reserved_by_measured.Add(other.reserved_by_measured);
    cpu += other.cpu;
    memory_kib += other.memory_kib;
    AddIfKnown(other.gpus, gpus);
    AddIfKnown(other.gpu_memory_mib, gpu_memory_mib);
    idle_gpus += other.idle_gpus;
    AddIfKnown(other.received_bytes_per_second, received_bytes_per_second);
    AddIfKnown(other.sent_bytes_per_second, sent_bytes_per_second);
  }

  double memory_mib() const { return static_cast<double>(memory_kib) / 1024; }

  int64_t tasks = 0;
  ResourceTotals reserved;

  // The rest counts only the tasks that have a current sample. So compare what is used with
  // `reserved_by_measured`, or a host that is away will look like a fall in use.
  int64_t measured_tasks = 0;
  ResourceTotals reserved_by_measured;
  int64_t cpu = 0;  // In units.
  int64_t memory_kib = 0;
  // These two are divided among the tasks that share a device, in proportion to their shares.
  std::optional<double> gpus;  // A device that is busy half of the time counts as 0.5.
  std::optional<double> gpu_memory_mib;
  double idle_gpus = 0;  // The devices, or shares of them, that are held and idle.
  std::optional<int64_t> received_bytes_per_second;
  std::optional<int64_t> sent_bytes_per_second;

 private:
  template <typename T>
  static void AddIfKnown(const std::optional<T>& amount, std::optional<T>& sum) {
    if (amount) sum = sum.value_or(0) + *amount;
  }
};

}  // namespace berth::usage
