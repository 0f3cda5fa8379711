#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/btree_map.h"
#include "agent/core/task.h"

namespace berth::agent {

// How long STOPPED tasks stay on the host once the server knows of them.
struct Retention {
  absl::Duration time = absl::Hours(1);
  size_t tasks = 200;
  // How many removed tasks are still recognised, should their assignments come again.
  size_t removed_ids = 4096;
};

// The tasks of one host: takes assignments, advances tasks, collects their news, and removes them
// in the end. Agent's thread only.
class TaskSet {
 public:
  class Owner {
   public:
    // Asks for a call of Advance, from outside the present call.
    virtual void OnWork() = 0;
    // The last output of a STOPPED task, to be reported with it. Nothing while that is being read.
    virtual std::optional<v1::TaskTail> TakeTail(Task& task) = 0;
    // The task is about to be destroyed.
    virtual void OnForget(const Task& task) = 0;

   protected:
    ~Owner() = default;
  };

  TaskSet(Owner& owner, Clock& clock, Runtime& runtime, Store& store, std::string boot_id,
          Retention retention);

  void Restore(std::vector<v1::SavedTask> saved);
  // Takes what it needs out of the message. An error means that nothing was changed.
  absl::Status Assign(v1::Assignments& assignments);
  // Stops every task and removes it, without waiting for the server.
  void Abandon();
  // Removes the stopped tasks that the server knows of, ahead of their time. Returns their number.
  size_t RemoveRetained();
  // Runs the tasks that have something to do, until none has.
  void Advance();

  // Adds changed statuses, up to the protocol's bounds.
  void FillReport(v1::Report& report);
  // The server has stored the last report that was filled.
  void Acknowledge();
  // A new connection: whatever the server may not have is news again.
  void RepeatUnacknowledged();

  // Every task that it has, also those that have stopped.
  std::vector<v1::HeldTask> Inventory() const;

  Task* Find(absl::string_view id);
  bool empty() const { return tasks_.empty(); }
  // Whether any task is live, or STOPPED without the server's knowledge.
  bool HasUnacknowledged() const;

 private:
  struct Retained {
    Task* task = nullptr;
    absl::Time until;
  };

  void Accept(v1::Assignment& assignment, std::shared_ptr<const TaskDefinition> definition);
  Task& Add(std::shared_ptr<const TaskSpec> spec, v1::TaskProgress progress);
  void Retain(Task& task);
  void RemoveExpired();
  void Forget(Task& task);

  Owner& owner_;
  const Task::Context context_;
  Retention retention_;
  // A key points into its task.
  absl::btree_map<absl::string_view, std::unique_ptr<Task>> tasks_;
  std::vector<Task*> awake_;
  absl::btree_map<absl::string_view, Task*> with_news_;
  std::vector<Task*> reported_stopped_;  // In the report that awaits its acknowledgement.
  std::list<Retained> retained_;         // Oldest first.
  std::vector<size_t> removed_hashes_;   // A ring.
  size_t removed_count_ = 0;
  Timer expiry_;
  bool abandoned_ = false;
};

}  // namespace berth::agent
