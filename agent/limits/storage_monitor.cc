#include "agent/limits/storage_monitor.h"

#include <algorithm>
#include <utility>

#include "base/waiting.h"

namespace berth::agent {
namespace {

constexpr absl::Duration kStorageCheckInterval = absl::Seconds(3);
// Measuring walks every file, so it is kept to a tenth of the time.
constexpr int kRestPerBusyTime = 9;

}  // namespace

struct StorageMonitor::Round {
  std::map<std::string, int64_t> bytes;  // By task id.
  absl::Duration busy;
};

absl::Duration StorageMonitor::RestAfter(absl::Duration busy) {
  return std::max(kStorageCheckInterval, busy * kRestPerBusyTime);
}

void StorageMonitor::Add(const std::string& task_id, Subject& subject) {
  subjects_[task_id] = &subject;
  if (!std::exchange(is_running_, true)) timer_.Set(kStorageCheckInterval, [this] { Measure(); });
}

void StorageMonitor::Measure() {
  is_running_ = !subjects_.empty();
  if (!is_running_) return;
  std::map<std::string, TaskStorage> tasks;
  for (const auto& [id, subject] : subjects_) tasks[id] = subject->Storage();
  background_.Run(
      [&engine = engine_, tasks = std::move(tasks)](const std::stop_token& stop) {
        // A wait for an engine that is away is no work, and must not earn a long rest.
        if (!engine.Ping(stop).ok()) return Round();
        const absl::Duration began = SinceBoot();
        StorageMeter meter(engine, stop);
        Round round;
        for (const auto& [id, storage] : tasks) round.bytes[id] = meter.BytesUsedBy(storage);
        round.busy = SinceBoot() - began;
        return round;
      },
      [this](const Round& round) { OnRound(round); });
}

void StorageMonitor::OnRound(const Round& round) {
  for (const auto& [id, bytes] : round.bytes) {
    const auto found = subjects_.find(id);
    if (found != subjects_.end()) found->second->OnMeasured(bytes);
  }
  timer_.Set(RestAfter(round.busy), [this] { Measure(); });
}

}  // namespace berth::agent
