#pragma once

#include <absl/container/node_hash_map.h>

#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/btree_set.h"
#include "model/transaction.h"
#include "scheduler/core/cluster_rotation.h"
#include "scheduler/placement/placers.h"

namespace berth {

// Tasks that were asked for and not created.
struct AdmissionRefusal {
  int32_t count = 0;
  Diagnosis diagnosis;
};

struct AdmissionResult {
  std::vector<TaskId> tasks;
  std::vector<AdmissionRefusal> refusals;
  std::optional<Diagnosis> waiting;  // Why the last of `tasks` wait, if they do.
  bool complete = false;
};

// A RunTask or StartTask call that the scheduling loop has yet to act on. A refused task must never
// exist, so the loop creates each task only when it places or queues it.
struct Admission {
  std::shared_ptr<const TaskTemplate> task_template;
  int32_t count = 0;
  // For StartTask, the instance of each task. If it is empty, placement chooses.
  std::vector<InstanceId> targets;
  // Is called after each slice of work, in the same transaction, with the result so far.
  std::function<void(const AdmissionResult&)> on_progress;
};

// The queue of RunTask and StartTask calls whose tasks have not all been created or refused.
class AdmissionQueue {
 public:
  // After the server starts, agents need a moment to reconnect. For this long, a call that finds no
  // room waits for the missing agents instead of failing.
  static constexpr absl::Duration kReconnectGrace = absl::Seconds(5);

  AdmissionQueue(Transaction& transaction, ClusterRotation& rotation, Placers& placers)
      : transaction_(transaction),
        state_(transaction.state()),
        rotation_(rotation),
        placers_(placers) {
    transaction.changes().instance.Connect(this, &AdmissionQueue::OnInstanceChanged);
  }

  void Start();

  // Fails if the template's constraints or strategies are not valid, or if scheduling is paused
  // after a restore.
  absl::Status Submit(Admission admission);
  size_t size() const { return size_; }
  bool Any(absl::FunctionRef<bool(const TaskTemplate&)> test) const;
  bool AnyFor(absl::string_view cluster) const { return calls_.contains(cluster); }

  absl::Time next(const std::string& cluster) const;
  // Works on the cluster's first call. Returns false if there is none.
  bool AdmitNext(const std::string& cluster, int32_t& budget);

  void OnInstanceChanged(const Instance& instance);

 private:
  struct Pending {
    const std::string& cluster() const { return admission.task_template->record.cluster(); }

    Admission admission;
    std::shared_ptr<const Shape> shape;
    absl::Time accepted_at;
    AdmissionResult outcome;
  };

  // The calls of one cluster.
  struct Calls {
    void Resume() { queue.splice(queue.begin(), deferred); }

    std::list<Pending> queue;
    std::list<Pending> deferred;  // These wait for agents to reconnect.
  };
  enum class Progress { kDone, kMore, kDeferred };

  Progress Admit(Pending& pending, int32_t& budget);
  Progress AdmitSplit(Pending& pending, int32_t& budget);
  Progress AdmitToTargets(Pending& pending, int32_t& budget);
  bool AwaitsAgents(const Pending& pending) const;
  const Task& Create(Pending& pending, std::optional<Placement> placement, int32_t& budget);

  Transaction& transaction_;
  const State& state_;
  ClusterRotation& rotation_;
  Placers& placers_;
  absl::node_hash_map<std::string, Calls> calls_;  // By cluster. None is empty.
  size_t size_ = 0;
  absl::btree_set<std::string> reconnecting_;  // Clusters whose agents are not all back yet.
  absl::Time grace_ends_;
};

}  // namespace berth
