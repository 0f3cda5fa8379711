#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/service.h"
#include "scheduler/placement/fit/fit.h"

namespace berth {

// Returns an instance's usage as it would be without some of its tasks.
Usage UsageWithout(Usage usage, const std::vector<const Task*>& tasks);

// The sort key that decides which daemons get room when not all of them fit: first those that other
// work waits for, and then the oldest.
inline std::pair<bool, int64_t> ClaimOrder(const Service& daemon) {
  return {!daemon.policy.gate, daemon.record.created_at()};
}

// Finds room on one instance for each daemon that lacks a copy there. The result is the room that
// must be kept free for the daemons, and the replicas that must move away.
class DaemonRoom {
 public:
  struct Answer {
    bool claimed = false;   // False if the daemon could not fit even on an empty instance.
    std::string shortfall;  // Why it does not fit once its own copies have gone; empty if it does.
  };

  DaemonRoom(const Site& site, absl::Time now) : site_(site), now_(now) {}

  // Claims room for one daemon. `copies` are its tasks on the instance, whose room the new copy
  // inherits.
  Answer Claim(const TaskTemplate& task_template, const Shape& shape,
               const std::vector<const Task*>& copies);

  const Reservation& kept() const { return kept_; }
  const std::vector<TaskId>& evictions() const { return evictions_; }
  // Returns when a replica that could not be moved loses its scale-in protection.
  absl::Time next() const { return next_; }

 private:
  void Keep(const Reservation& need, const std::vector<const Task*>& copies);
  // Returns how many replicas must move, or nothing if moving all of them would not be enough.
  std::optional<size_t> MakeRoom(const TaskTemplate& task_template, const Shape& shape,
                                 const std::vector<const Task*>& copies);

  const Site& site_;
  const absl::Time now_;
  // The usage once the departing tasks have gone and the daemons claimed so far have started.
  std::optional<Usage> future_;
  Reservation kept_;
  std::vector<TaskId> evictions_;
  absl::Time next_ = absl::InfiniteFuture();
};

}  // namespace berth
