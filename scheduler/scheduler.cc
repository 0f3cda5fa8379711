#include "scheduler/scheduler.h"

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "scheduler/jobs/job_controller.h"
#include "scheduler/services/replica_starts.h"

namespace berth {

Scheduler::Scheduler(Transaction& transaction, Random& random, absl::Duration job_lost_grace)
    : transaction_(transaction),
      placers_(transaction, random),
      scaler_(transaction, placers_, random) {
  jobs_ = std::make_unique<JobController>(transaction, placers_, scaler_, admissions_, random,
                                          job_lost_grace);
}

Scheduler::~Scheduler() = default;

absl::Status Scheduler::Start() {
  RETURN_IF_ERROR(placers_.Start());
  admissions_.Start();
  deadlines_.Start(AdmissionQueue::kReconnectGrace);
  tracker_.Start();
  hosts_.Start();
  announcer_.Start();
  scaler_.Start();
  RETURN_IF_ERROR(jobs_->Start());
  placers_.RestoreReservedRoom();
  return absl::OkStatus();
}

absl::Time Scheduler::next_work() const {
  if (transaction_.state().scheduling_paused()) return jobs_->next();
  if (placers_.has_work()) return absl::InfinitePast();
  return std::min({admissions_.next(), deadlines_.next(), tracker_.next(), hosts_.next(),
                   announcer_.next(), scaler_.next(), jobs_->next(), placers_.next_save(),
                   placers_.host_health().next()});
}

void Scheduler::RunSlice() {
  Decide();
  if (!transaction_.state().scheduling_paused()) announcer_.Announce();
  jobs_->FollowTaskChanges();
}

// The order of the passes decides who gets free room. They share one budget, and whatever is left
// undone stays marked for the next slice.
//
// 1. Jobs follow their tasks and dependencies, so that a retry or a freed job is in the queue
//    before any room is handed out. Nothing else runs while scheduling is paused after a restore.
// 2. `caught_up` serves those who already have a claim. It closes the hosts that fail starts,
//    updates the categories of services' tasks, lets daemons claim their room, stops waiting tasks
//    that no service needs any more, gives each new machine the work that it was launched for, and
//    then places the waiting tasks and jobs. Every later pass can free room or create work, so this
//    runs again before each. The first time, services replace the tasks that have ended before the
//    waiting work is given their room.
// 3. Task deadlines and job time limits come next, so that nothing is failed for waiting when it
//    could have been placed.
// 4. The scaler plans after that, and so launches machines only for work that really does not fit.
// 5. RunTask calls come last, so that they can never overtake work that was already waiting. So do
//    services, which stop a task to make room only for a replacement that really does not fit.
void Scheduler::Decide() {
  int32_t budget = kSliceBudget;
  jobs_->CatchUp(budget);
  if (transaction_.state().scheduling_paused()) return;
  placers_.SaveReservedRoom(budget);
  bool replaced = false;
  const auto serve_waiting = [&] {
    if (!std::exchange(replaced, true))
      StartMissingReplicas(transaction_, placers_, tracker_, budget);
    return placers_.ServeWaiting(budget);
  };
  const auto caught_up = [&] {
    return placers_.host_health().Reconcile(budget) && tracker_.CatchUp(budget) &&
           hosts_.Reconcile(budget) && tracker_.StopUnneededWaitingTasks(budget) &&
           scaler_.ServeNewMachines(budget) && serve_waiting() && budget > 0;
  };
  if (caught_up()) deadlines_.Enforce(budget);
  while (caught_up() && jobs_->Reconcile(budget)) {
  }
  if (caught_up()) scaler_.Reconcile(budget);
  // Calls and services go first in alternate slices, so that neither can starve the other.
  services_first_ = !services_first_;
  while (caught_up()) {
    const bool worked = services_first_
                            ? services_.ReconcileNext(budget) || admissions_.AdmitNext(budget)
                            : admissions_.AdmitNext(budget) || services_.ReconcileNext(budget);
    if (!worked) return;
  }
}

}  // namespace berth
