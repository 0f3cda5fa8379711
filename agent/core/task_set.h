#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/btree_map.h"
#include "agent/core/found_task.h"
#include "agent/core/outcome_ledger.h"
#include "agent/core/task.h"

namespace berth::agent {

// How long STOPPED tasks stay on the host once the server knows of them.
struct Retention {
  absl::Duration time = absl::Hours(1);
  size_t tasks = 200;
  // How many removed tasks the ledger of outcomes remembers.
  size_t outcomes = 100'000;
};

// The tasks of one host. It applies assignments, advances the tasks, collects their statuses for
// reports, and finally removes them. Use it only on the agent's thread.
class TaskSet {
 public:
  class Owner {
   public:
    // Asks the owner to call Advance after the current call has returned.
    virtual void OnWork() = 0;
    // The task is new, or may have changed.
    virtual void OnAdvanced(Task& task) = 0;
    // Whether a STOPPED task's report, or the removal of its containers, must wait for its output.
    virtual bool DelaysReport(const Task& task) const = 0;
    virtual bool DelaysRemoval(const Task& task) const = 0;
    // The task is about to be destroyed.
    virtual void OnForget(const Task& task) = 0;

   protected:
    ~Owner() = default;
  };

  TaskSet(Owner& owner, Clock& clock, Runtime& runtime, Store& store, OutcomeLedger& ledger,
          std::string boot_id, Retention retention);

  void Restore(std::vector<v1::SavedTask> saved);
  // Notes the tasks that have containers on the host, after Restore. Nothing touches one that has
  // no record until the server has spoken: it is adopted when it is assigned or told to stop, and
  // if it is this instance's, also when a full set of assignments lacks it.
  void NoteFound(std::vector<FoundTask> found, const std::string& instance_id);
  // Applies the assignments, moving fields out of the message. On an error nothing is changed.
  absl::Status Assign(v1::Assignments& assignments);
  // Stops every task and removes it, without waiting for the server.
  void StopAndRemoveAll();
  // Removes the stopped tasks that the server has acknowledged, without waiting for their retention
  // time. Returns how many there were.
  size_t RemoveRetained() { return RemoveOldest(retained_.size()); }
  // Removes the stopped tasks that the retention does not keep. The owner calls it when a removal
  // that it has delayed may go ahead.
  void RemoveExpired() {
    RemoveOldest(retained_.size() - std::min(retained_.size(), retention_.tasks));
  }
  // Runs the tasks that have something to do, until none has.
  void Advance();

  // Adds changed statuses, up to the protocol's bounds.
  void FillReport(v1::Report& report);
  // Whether the report that FillReport last filled gives a task as STOPPED for the first time.
  bool HasReportedStopped() const { return !reported_stopped_.empty(); }
  // Records that the server has stored the report that FillReport last filled.
  void Acknowledge();
  // Marks every unacknowledged status as unreported, for a new connection.
  void ReportUnacknowledgedAgain();
  // Adds what the tasks and the GPUs use now, if any is measured.
  void FillHeartbeat(v1::Heartbeat& heartbeat) const;

  // Lists every task, including those that have stopped and those that wait to be adopted.
  std::vector<v1::HeldTask> Inventory() const;
  // Returns whether each task that was found with no record and no running container has since been
  // seen to stop or to run. Until then the inventory lists it as live, though it may have ended.
  bool KnowsOutcomesOfFound();

  Task* Find(absl::string_view id);
  bool empty() const { return tasks_.empty(); }
  // Whether any task is live, or STOPPED without the server's knowledge.
  bool HasUnacknowledged() const;

 private:
  struct Retained {
    Task* task = nullptr;
    absl::Time until;
  };

  struct Order {
    v1::Assignment assignment;
    std::shared_ptr<const TaskDefinition> definition;
  };

  using FoundTasks = absl::btree_map<std::string, FoundTask>;

  // `definition` is null if the server has sent none.
  void Accept(v1::Assignment assignment, std::shared_ptr<const TaskDefinition> definition);
  std::optional<FoundTask> TakeFound(const std::string& id);
  void AdoptUnassigned();
  // Adopts the containers of a task with a stand-in definition again, if its own has arrived since.
  // Returns whether it has, which destroys `task`.
  bool ReplaceStandIn(Task& task);
  Task& Add(std::shared_ptr<const TaskSpec> spec, v1::TaskProgress progress);
  void Retain(Task& task);
  // Returns how many it has removed of the oldest `count` retained tasks, and of those past their
  // time.
  size_t RemoveOldest(size_t count);
  void Forget(Task& task);

  Owner& owner_;
  const Task::Context context_;
  OutcomeLedger& ledger_;
  Retention retention_;
  // Each key points to the id inside its task.
  absl::btree_map<absl::string_view, std::unique_ptr<Task>> tasks_;
  std::vector<Task*> awake_;
  absl::btree_map<absl::string_view, Task*> unreported_;
  std::vector<Task*> reported_stopped_;  // In the report that awaits its acknowledgement.
  std::list<Retained> retained_;         // Oldest first.
  // These have containers and no record. The first are this instance's, and the second another's.
  FoundTasks unadopted_;
  FoundTasks leftovers_;
  std::vector<std::string> found_idle_;  // Those that KnowsOutcomesOfFound still waits for.
  // For tasks with a stand-in definition, by id. Each waits until its task is at rest.
  absl::btree_map<std::string, Order> late_orders_;
  Timer expiry_;
  bool removing_all_ = false;
  bool amid_full_set_ = false;  // Some pieces of a full set of assignments have yet to come.
};

}  // namespace berth::agent
