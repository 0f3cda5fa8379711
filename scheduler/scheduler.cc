#include "scheduler/scheduler.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "base/status.h"
#include "scheduler/jobs/job_controller.h"
#include "scheduler/services/replica_starts.h"

namespace berth {

Scheduler::Scheduler(Transaction& transaction, Random& random, absl::Duration job_lost_grace)
    : transaction_(transaction),
      placers_(transaction, rotation_, random),
      scaler_(transaction, rotation_, placers_, random) {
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
  return std::min({rotation_.next(), announcer_.next(), scaler_.next_pass(), jobs_->next(),
                   placers_.next_save(), placers_.host_health().next()});
}

// Whatever a slice leaves undone stays marked for the next.
//
// 1. Jobs follow their tasks and dependencies, so that a retry or a freed job is in the queue
//    before any room is handed out. Nothing else runs while scheduling is paused after a restore.
// 2. The clusters take turns.
// 3. Job queues and instance groups can span clusters, so they come last, with an allowance that no
//    cluster can use up. Each waits only for the clusters that it uses.
void Scheduler::RunSlice(bool disk_is_behind) {
  int32_t budget = kSliceBudget;
  jobs_->CatchUp(budget);
  if (!transaction_.state().scheduling_paused()) {
    int32_t allowance = kSliceBudget / 4;
    placers_.SaveReservedRoom(allowance);
    placers_.host_health().Reconcile(budget);
    rotation_.RunSlice(transaction_.now(), budget, disk_is_behind,
                       std::bind_front(&Scheduler::Serve, this));
    jobs_->Reconcile(allowance);
    scaler_.RunPasses();
    announcer_.Announce();
  }
  jobs_->FollowTaskChanges();
}

// Within a cluster, the order of the passes decides who gets free room.
//
// 1. `caught_up` serves those who already have a claim. It closes the hosts that fail starts,
//    updates the categories of services' tasks, lets daemons claim their room, stops waiting tasks
//    that no service needs any more, gives each new machine the work that it was launched for, and
//    then places the waiting tasks and jobs. Every later pass can free room or create work, so this
//    runs again before each. The first time, services replace the tasks that have ended before the
//    waiting work is given their room.
// 2. Task deadlines come next, so that nothing is failed for waiting when it could have been
// placed.
// 3. The scaler plans after that, and so launches machines only for work that really does not fit.
// 4. RunTask calls come last, so that they can never overtake work that was already waiting. So do
//    services, which stop a task to make room only for a replacement that really does not fit.
absl::Time Scheduler::Serve(const std::string& cluster, int32_t& budget) {
  bool replaced = false;
  const auto serve_waiting = [&] {
    if (!std::exchange(replaced, true))
      StartMissingReplicas(transaction_, placers_, tracker_, cluster, budget);
    return placers_.ServeWaiting(cluster, budget);
  };
  const auto caught_up = [&] {
    return placers_.host_health().Reconcile(budget) && tracker_.CatchUp(cluster, budget) &&
           hosts_.Reconcile(cluster, budget) &&
           tracker_.StopUnneededWaitingTasks(cluster, budget) &&
           scaler_.ServeNewMachines(cluster, budget) && serve_waiting() && budget > 0;
  };
  if (caught_up()) deadlines_.Enforce(cluster, budget);
  if (caught_up()) scaler_.PlanIfDue(cluster, budget);

  // Calls and services go first by turns, so that neither can starve the other.
  const bool services_first = services_first_.erase(cluster) == 0;
  if (services_first) services_first_.insert(cluster);
  const auto admit = [&] { return admissions_.AdmitNext(cluster, budget); };
  const auto reconcile = [&] { return services_.ReconcileNext(cluster, budget); };
  while (caught_up() && (services_first ? reconcile() || admit() : admit() || reconcile())) {
  }

  if (placers_.HasWorkIn(cluster)) return absl::InfinitePast();
  return std::min({admissions_.next(cluster), deadlines_.next(cluster), tracker_.next(cluster),
                   hosts_.next(cluster), scaler_.next(cluster)});
}

}  // namespace berth
