#include "agent/usage/usage_monitor.h"

#include <algorithm>
#include <optional>
#include <stop_token>
#include <utility>

#include "base/waiting.h"

namespace berth::agent {

UsageMonitor::UsageMonitor(WorkerPool& workers, const CgroupSetup& cgroups,
                           const GpuDriver* gpu_driver)
    : cgroups_(cgroups), timer_(workers.loop()), background_(workers) {
  if (gpu_driver == nullptr) return;
  background_.RunStreaming<std::vector<GpuReading>>(
      [gpu_driver](const std::stop_token& stop, const auto& emit) {
        do {
          emit(gpu_driver->Measure(stop));
        } while (Sleep(kUsageInterval, stop));
      },
      [this](const std::vector<GpuReading>& gpus) {
        gpus_ = gpus;
        gpus_read_at_ = SinceBoot();
      });
}

void UsageMonitor::Add(const std::string& task_id, Subject& subject) {
  subjects_[task_id] = &subject;
  if (!std::exchange(is_running_, true)) timer_.Set(kUsageInterval, [this] { BeginRound(); });
}

std::vector<GpuReading> UsageMonitor::gpus() const {
  return SinceBoot() - gpus_read_at_ <= kUsageLifetime ? gpus_ : std::vector<GpuReading>();
}

void UsageMonitor::BeginRound() {
  is_running_ = !subjects_.empty();
  if (!is_running_) return;
  std::vector<MeasuredTask> tasks;
  for (const auto& [id, subject] : subjects_) tasks.push_back(subject->ToMeasure());
  background_.Run(
      [&cgroups = cgroups_, tasks = std::move(tasks), gpus = gpus()](const std::stop_token&) {
        Round round;
        for (const MeasuredTask& task : tasks) {
          std::optional<UsageReading> reading = ReadTaskCounters(cgroups, task);
          if (!reading) continue;
          for (const GpuReading& gpu : gpus) {
            if (std::ranges::count(task.gpu_ids, gpu.id) > 0) reading->gpus.push_back(gpu);
          }
          round.emplace(task.id, *std::move(reading));
        }
        return round;
      },
      [this](const Round& round) { OnRound(round); });
}

void UsageMonitor::OnRound(const Round& round) {
  for (const auto& [id, reading] : round) {
    const auto found = subjects_.find(id);
    if (found != subjects_.end()) found->second->OnReading(reading);
  }
  timer_.Set(kUsageInterval, [this] { BeginRound(); });
}

}  // namespace berth::agent
