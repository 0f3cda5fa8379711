#include "agent/volumes/volume_checker.h"

#include <chrono>
#include <condition_variable>
#include <optional>
#include <thread>
#include <vector>

#include "base/text.h"

namespace berth::agent {

class VolumeChecker::Look {
 public:
  explicit Look(absl::Duration patience)
      : deadline_(std::chrono::steady_clock::now() + absl::ToChronoMilliseconds(patience)) {}

  void End(std::string problem) {
    const MutexLock lock(mutex_);
    problem_ = std::move(problem);
    ended_.notify_all();
  }

  bool HasEnded() {
    const MutexLock lock(mutex_);
    return problem_.has_value();
  }

  // Returns nothing if the look has not ended in time.
  std::optional<std::string> Await(const std::stop_token& stop) {
    MutexLock lock(mutex_);
    ended_.wait_until(lock, stop, deadline_, [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
      return problem_.has_value();
    });
    return problem_;
  }

 private:
  const std::chrono::steady_clock::time_point deadline_;
  Mutex mutex_;
  std::condition_variable_any ended_;
  std::optional<std::string> problem_ ABSL_GUARDED_BY(mutex_);
};

v1::VolumeReport VolumeChecker::Check(const v1::VolumeList& list, const std::stop_token& stop) {
  std::vector<std::shared_ptr<Look>> looks;
  for (const v1::HostVolume& volume : list.volumes()) looks.push_back(LookAt(volume));
  v1::VolumeReport report;
  for (int index = 0; index < list.volumes_size(); ++index) {
    const v1::HostVolume& volume = list.volumes(index);
    v1::VolumeState& state = *report.add_volumes();
    state.set_name(volume.name());
    state.set_host_path(volume.host_path());
    state.set_problem(
        Printable(looks[index]->Await(stop).value_or(volume.host_path() + " does not answer")));
  }
  return report;
}

std::shared_ptr<VolumeChecker::Look> VolumeChecker::LookAt(const v1::HostVolume& volume) {
  const MutexLock lock(mutex_);
  std::shared_ptr<Look>& look = looks_[{volume.host_path(), volume.read_only()}];
  if (look == nullptr || look->HasEnded()) {
    look = std::make_shared<Look>(patience_);
    std::thread([look, volume, find = find_problem_] { look->End(find(volume)); }).detach();
  }
  return look;
}

}  // namespace berth::agent
