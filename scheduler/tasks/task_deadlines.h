#pragma once

#include <string>

#include "model/transaction.h"
#include "scheduler/core/cluster_rotation.h"
#include "scheduler/placement/placers.h"

namespace berth {

// Enforces a task's three time limits: how long it may wait for room, how long it may run, and how
// long it may finish requests before its stop signal. Each deadline is computed from the task's
// record, so it survives a restart.
class TaskDeadlines {
 public:
  TaskDeadlines(Transaction& transaction, ClusterRotation& rotation, Placers& placers)
      : transaction_(transaction), placers_(placers), due_(rotation) {
    transaction.changes().task.Connect(this, &TaskDeadlines::OnTaskChanged);
  }

  // A task whose wait ran out while the server was down gets `reconnect_grace` more, so that the
  // agents can come back first.
  void Start(absl::Duration reconnect_grace);

  void OnTaskChanged(const Task& task, std::optional<TaskLifecycle> before);

  absl::Time next(const std::string& cluster) const { return due_.next(cluster); }
  void Enforce(const std::string& cluster, int32_t& budget);

 private:
  Transaction& transaction_;
  Placers& placers_;
  ClusterQueues<TaskId> due_;
};

}  // namespace berth
