#pragma once

#include "absl/container/btree_map.h"
#include "model/transaction.h"
#include "server/modules/recovery/inventory_entries.h"

namespace berth {
class AttemptController;
}  // namespace berth

// After a restore from a backup, a task or job that the store has as waiting may turn out to be
// running on a host, or to have run there. Adoption records it on that host, so that it does not
// run twice. All of this runs on the engine's thread.
namespace berth::recovery {

// Records a waiting task as placed. The placement must be valid for the task.
void AdoptTask(Transaction& transaction, const Task& task, Placement placement,
               const agent::v1::TaskStatus& status);

// Adopts jobs. An attempt may have tasks on many hosts, so its tasks are collected first.
class JobAdoption {
 public:
  JobAdoption(Transaction& transaction, AttemptController& attempts)
      : transaction_(transaction), state_(transaction.state()), attempts_(attempts) {}

  // Notes a task that the store has no record of, if it belongs to a job that was in the backup.
  void NoteFoundTask(TaskId id, const agent::v1::HeldTask& held, const Instance& instance);
  // Updates the status of a task that NoteFoundTask has noted. Any other task is ignored.
  void Update(TaskId id, const Instance& instance, const agent::v1::TaskStatus& status);

  // For each waiting job that was found, makes the latest attempt found its current attempt, or
  // fails the job if that attempt's tasks are incomplete. It then forgets all found tasks.
  void AdoptAll();

 private:
  struct FoundTask {
    JobAttemptRef mark;
    Placement placement;
    agent::v1::TaskStatus status;
  };
  using Nodes = absl::btree_map<int32_t, TaskId>;

  bool Adopt(const Job& job, int32_t index, const Nodes& nodes);

  Transaction& transaction_;
  const State& state_;
  AttemptController& attempts_;
  absl::btree_map<TaskId, FoundTask> found_tasks_;
};

// Fails each job that was only kept waiting in case a later attempt of it turned up.
void FailJobsOfUnknownOutcome(Transaction& transaction);

}  // namespace berth::recovery
