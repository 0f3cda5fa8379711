#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <tuple>
#include <vector>

#include "base/signal.h"
#include "model/transaction.h"
#include "scheduler/core/delay_queue.h"
#include "scheduler/placement/fit/shape.h"
#include "scheduler/placement/health/aversion.h"
#include "scheduler/placement/health/set_aside_controller.h"
#include "scheduler/placement/health/work_history.h"

namespace berth {

// Learns from the starts and ends of tasks which hosts are bad, and for which work.
//
// A failure alone does not say whether the host or the work is at fault, so the answers come in
// steps that need more and more evidence:
//
// 1. After any failure, the work prefers other instances. That is its Aversion.
// 2. After a failed start, a job is barred from the instance for a while, if another could hold it.
//    Otherwise it would return at once, since a host that starts nothing is always the emptiest.
//    A replica is barred likewise, once it keeps failing.
// 3. A failed start is confirmed when the same work then starts elsewhere. A few of those, with no
//    start on the instance between them, set it aside for all work.
//
// A piece of work is a revision of a definition, with one shape, in one cluster. Only work that has
// lately failed has a history, which is not stored.
class HostHealth {
 public:
  // The most pieces of work that have a history. The one that failed longest ago makes way.
  static constexpr size_t kMaxHistories = 1024;

  HostHealth(Transaction& transaction, ShapeCache& shapes);
  HostHealth(const HostHealth&) = delete;
  HostHealth& operator=(const HostHealth&) = delete;

  void Start() { set_aside_.Start(); }
  absl::Time next() const;
  // Call it before anything is placed. Returns whether it finished.
  bool Reconcile(int32_t& budget);

  // Returns whether a task that is STOPPING or STOPPED never started, and its host may be why. It
  // becomes false for work that keeps failing wherever it goes.
  bool MayBlameHost(const Task& task);

  Aversion AversionOf(const TaskTemplate& task_template) const;
  // Returns the instances that jobs or replicas must stay off, or null if no start has failed.
  // The set changes in place, and `changed` is emitted for each instance that joins or leaves it.
  std::shared_ptr<const BarredHosts> BarsOf(const TaskTemplate& task_template) const;

  bool IsSuspect(const Instance& instance) const { return set_aside_.IsSuspect(instance); }

  // What is known of an instance has changed, though its record has not.
  Signal<const Instance&> changed;
  // Returns the most machines that scaling may have for the work.
  std::function<int32_t(const TaskTemplate&, const Shape&)> most_machines;

 private:
  // The shape's id, the revision, the family and the cluster. The views are into a template.
  using Key = std::tuple<uint64_t, int32_t, absl::string_view, absl::string_view>;

  struct Work {
    explicit Work(const Task& task) : history(task.task_template) {}

    WorkHistory history;
    std::shared_ptr<BarredHosts> bars;
    bool has_failed_to_start = false;
    size_t hosts_needed = 1;               // A multi-node job needs one for each node.
    std::vector<InstanceId> alternatives;  // These could hold it, when they were last looked at.
    uint64_t searched_in_vain_at = 0;      // The value of `fleet_changes_` then.
    // This instance was set aside because it seemed to be the only one that fails the work.
    std::optional<InstanceId> singled_out;
  };

  static Key KeyOf(const TaskTemplate& task_template);
  static Key KeyOf(const Work& work) { return KeyOf(work.history.task_template()); }

  void OnTaskChanged(const Task& task, std::optional<TaskLifecycle> before);
  void OnInstanceChanged(const Instance& instance);
  void OnStart(const Task& task);
  void OnEnd(const Task& task);
  void OnFailedStart(const Task& task);
  void FindRunningTasks(WorkHistory& history) const;
  void OnCrash(const Task& task);
  void Confirm(Work& work, const Instance& instance, const FailureOnHost& failure, int32_t starts);
  void ForEachFailedOn(const Instance& instance, absl::FunctionRef<void(WorkHistory&)> change);

  Work* Find(const TaskTemplate& task_template);
  Work& FindOrAdd(const Task& task);
  void MarkNow(const Work& work) { due_.Mark(KeyOf(work), transaction_.now()); }
  void Review(Work& work);
  void SetBars(Work& work, bool barred);
  void Erase(Work& work);
  bool HasAlternative(Work& work);

  Transaction& transaction_;
  const State& state_;
  ShapeCache& shapes_;
  SetAsideController set_aside_{transaction_};
  std::map<Key, Work> works_;
  std::set<Key> barring_;  // The works whose bars are not empty.
  DelayQueue<Key> due_;
  uint64_t fleet_changes_ = 1;  // It rises whenever work may have gained an alternative.
  uint64_t last_bars_id_ = 0;
};

}  // namespace berth
