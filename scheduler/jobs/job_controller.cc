#include "scheduler/jobs/job_controller.h"

#include <algorithm>

#include "base/status.h"

namespace berth {

JobController::JobController(Transaction& transaction, Placers& placers, Scaler& scaler,
                             const AdmissionQueue& admissions, Random& random,
                             absl::Duration lost_grace)
    : transaction_(transaction),
      placers_(placers),
      scaler_(scaler),
      random_(random),
      attempts_(transaction, placers, lost_grace),
      teardown_(transaction, readiness_, admissions) {
  scaler.AddSource(demand_);
  // The scaler follows only its own machines, but any host can complete a multi-node job's set.
  transaction.changes().instance.Connect([&scaler](const Instance& instance) {
    if (instance.machine.empty()) scaler.MarkDemand(instance.cluster);
  });
}

absl::Status JobController::Start() {
  const absl::Time agents_back_at = transaction_.now() + AdmissionQueue::kReconnectGrace;
  RETURN_IF_ERROR(classes_.Start());
  attempts_.Start(agents_back_at);
  limits_.Start(agents_back_at);
  readiness_.Start();
  transaction_.jobs().FinishLoading();
  return absl::OkStatus();
}

JobId JobController::NewId() {
  JobId id = JobId::Generate(random_);
  id.high = (id.high & ~uint64_t{0xF000}) | 0x4000;
  id.low = id.low >> 2 | uint64_t{1} << 63;
  return id;
}

absl::Time JobController::next() const {
  if (readiness_.has_work()) return absl::InfinitePast();
  if (transaction_.state().scheduling_paused()) return absl::InfiniteFuture();
  if (classes_.has_untried()) return absl::InfinitePast();
  return std::min({attempts_.next(), limits_.next(), teardown_.next()});
}

void JobController::CatchUp(int32_t& budget) {
  attempts_.FollowChanges();
  if (transaction_.state().scheduling_paused()) return readiness_.Advance(budget);
  // The failure of a large array must not hold up placement, so it gets only part of a slice.
  const int32_t allowance = budget / 2;
  int32_t left = allowance;
  attempts_.GiveUpLost(left);
  readiness_.Advance(left);
  teardown_.Advance(left);
  budget -= allowance - left;
}

void JobController::Reconcile(int32_t& budget) {
  classes_.RankAgain(budget);
  limits_.Enforce(budget);
}

}  // namespace berth
