#include "scheduler/scheduler.h"

#include <algorithm>

#include "base/status.h"
#include "scheduler/jobs/job_controller.h"

namespace berth {

Scheduler::Scheduler(Transaction& transaction, Random& random, absl::Duration job_lost_grace)
    : transaction_(transaction),
      placers_(transaction, random),
      scaler_(transaction, placers_, random) {
  transaction.AddObserver(placers_);
  transaction.AddObserver(admissions_);
  transaction.AddObserver(deadlines_);
  transaction.AddObserver(rosters_);
  transaction.AddObserver(hosts_);
  transaction.AddObserver(scaler_);
  jobs_ = std::make_unique<JobController>(transaction, placers_, scaler_, admissions_, random,
                                          job_lost_grace);
}

Scheduler::~Scheduler() = default;

absl::Status Scheduler::Start() {
  RETURN_IF_ERROR(placers_.Start());
  admissions_.Start();
  deadlines_.Start(Admissions::kReconnectGrace);
  rosters_.Start();
  hosts_.Start();
  scaler_.Start();
  return jobs_->Start();
}

absl::Time Scheduler::next_work() const {
  if (transaction_.state().holding()) return jobs_->next();
  if (placers_.has_work()) return absl::InfinitePast();
  return std::min({admissions_.next(), deadlines_.next(), rosters_.next(), hosts_.next(),
                   scaler_.next(), jobs_->next()});
}

void Scheduler::RunSlice() {
  Decide();
  jobs_->Settle();
}

void Scheduler::Decide() {
  int32_t budget = kSliceBudget;
  jobs_->CatchUp(budget);
  if (transaction_.state().holding()) return;
  // Nothing new is placed until every daemon has claimed its room, and the tasks that already wait
  // have had their chance.
  const auto caught_up = [&] {
    return rosters_.CatchUp(budget) && hosts_.Reconcile(budget) &&
           rosters_.WithdrawNeedless(budget) && scaler_.Receive(budget) &&
           placers_.ServeWaiting(budget) && budget > 0;
  };
  if (caught_up()) deadlines_.Enforce(budget);
  while (caught_up() && jobs_->Reconcile(budget)) {
  }
  if (caught_up()) scaler_.Reconcile(budget);
  // Calls and services take turns to go first, so that neither can shut the other out.
  services_first_ = !services_first_;
  while (caught_up()) {
    const bool worked = services_first_
                            ? services_.ReconcileNext(budget) || admissions_.AdmitNext(budget)
                            : admissions_.AdmitNext(budget) || services_.ReconcileNext(budget);
    if (!worked) return;
  }
}

}  // namespace berth
