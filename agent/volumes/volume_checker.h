#pragma once

#include <functional>
#include <map>
#include <memory>
#include <stop_token>
#include <string>
#include <utility>

#include "absl/time/time.h"
#include "agent/volumes/volume_problem.h"
#include "base/mutex.h"

namespace berth::agent {

inline constexpr absl::Duration kVolumeAnswerTime = absl::Seconds(5);

// Checks named volumes without ever waiting long for one. Any thread may use it.
//
// A look at a folder on a hung share cannot be interrupted. So each look has a thread of its own
// that nobody joins, and a folder is not looked at again until its last look has ended.
class VolumeChecker {
 public:
  // It may still be running when the checker has been destroyed.
  using FindProblem = std::function<std::string(const v1::HostVolume&)>;

  explicit VolumeChecker(
      FindProblem find_problem = [](const auto& volume) { return ProblemWithVolume(volume); },
      absl::Duration patience = kVolumeAnswerTime)
      : find_problem_(std::move(find_problem)), patience_(patience) {}

  // Returns the state of each volume, in the list's order. It blocks for at most the patience.
  v1::VolumeReport Check(const v1::VolumeList& list, const std::stop_token& stop);

 private:
  class Look;

  std::shared_ptr<Look> LookAt(const v1::HostVolume& volume);

  const FindProblem find_problem_;
  const absl::Duration patience_;
  Mutex mutex_;
  // By the folder and whether it is read-only, which is all that a look depends on.
  std::map<std::pair<std::string, bool>, std::shared_ptr<Look>> looks_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace berth::agent
