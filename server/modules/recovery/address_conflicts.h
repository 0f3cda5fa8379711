#pragma once

#include <optional>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "model/transaction.h"
#include "server/engine/component.h"

namespace berth::recovery {

// Replaces services' tasks whose subnet address another task turns out to have. It runs on the
// engine's thread.
//
// A task that is adopted after a restore brings its address with it. The lost server may have taken
// that from a task of the backup that had ended, and the restored server may have given it out
// before the task's host came back. Either way, the traffic of one task would reach the other.
//
// Most such pairs dissolve as the hosts report, so nothing is done while scheduling is paused. A
// job or a standalone task is never stopped, because its host may still bring its outcome.
class AddressConflicts final : public Component {
 public:
  explicit AddressConflicts(Transaction& transaction);

  absl::Status Start() override;
  void BeforeScheduling() override;
  absl::Time next_due() const override;

 private:
  void OnTaskChanged(const Task& task, std::optional<TaskLifecycle> before);

  Transaction& transaction_;
  const State& state_;
  bool may_have_conflicts_ = false;
  absl::Time next_search_at_ = absl::InfinitePast();
};

}  // namespace berth::recovery
