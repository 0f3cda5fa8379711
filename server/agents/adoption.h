#pragma once

#include "absl/container/btree_map.h"
#include "model/transaction.h"
#include "server/agents/held_tasks.h"

// Work that a restored store has as waiting, and that a host turns out to run or to have run. It is
// taken up where it is, so that it does not run twice. On the engine's thread.
namespace berth {

class Attempts;

// Requires a waiting task, and a placement that suits it.
void AdoptTask(Transaction& transaction, const Task& task, Placement placement,
               const agent::v1::TaskStatus& status);

// An attempt may have tasks on many hosts, so they are gathered first.
class JobAdoption {
 public:
  JobAdoption(Transaction& transaction, Attempts& attempts)
      : transaction_(transaction), state_(transaction.state()), attempts_(attempts) {}

  // Notes a task that the store has no record of, if it is of a job that the backup had.
  void Sight(TaskId id, const agent::v1::HeldTask& held, const Instance& instance);
  // What has become of a task since; any other is ignored.
  void Update(TaskId id, const Instance& instance, const agent::v1::TaskStatus& status);

  // Makes the latest attempt that was seen of each waiting job its open one. If that cannot be
  // done, the job fails. Forgets all that was seen.
  void AdoptAll();

 private:
  struct Sighting {
    JobMark mark;
    Placement placement;
    agent::v1::TaskStatus status;
  };
  using Nodes = absl::btree_map<int32_t, TaskId>;

  bool Adopt(const Job& job, int32_t index, const Nodes& nodes);

  Transaction& transaction_;
  const State& state_;
  Attempts& attempts_;
  absl::btree_map<TaskId, Sighting> sightings_;
};

// Fails each job that was only kept waiting in case a later attempt of it turned up.
void FailJobsOfUnknownOutcome(Transaction& transaction);

}  // namespace berth
