#include "scheduler/services/rollout.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "model/service_event.h"

namespace berth {
namespace {

using absl::StrCat;
using Record = store::v1::Service;

constexpr int32_t kRoundsBeforeEvent = 3;

void ReportTasks(Transaction& transaction, const Service& service, ServiceEvent::Kind kind,
                 ServiceTasks::UnreportedTasks& unreported) {
  auto [count, some] = std::exchange(unreported, {});
  if (count > 0) AddServiceEvent(transaction, service, {kind, count, std::move(some)});
}

void SetOutcome(Deployment& deployment, Deployment::Outcome outcome, absl::Time now) {
  deployment.set_outcome(outcome);
  deployment.set_updated_at(absl::ToUnixMicros(now));
  deployment.set_finished_at(absl::ToUnixMicros(now));
}

void CompleteRollout(Record& record, absl::Time now) {
  for (Deployment& deployment : *record.mutable_deployments()) {
    if (deployment.outcome() == Deployment::OUTCOME_ROLLBACK_IN_PROGRESS) {
      SetOutcome(deployment, Deployment::OUTCOME_ROLLBACK_SUCCESSFUL, now);
    } else if (deployment.outcome() == Deployment::OUTCOME_IN_PROGRESS) {
      SetOutcome(deployment, Deployment::OUTCOME_SUCCESSFUL, now);
    }
  }
  Deployment& primary = *FindDeployment(record, record.primary());
  primary.set_rollout(Deployment::ROLLOUT_COMPLETED);
  primary.set_updated_at(absl::ToUnixMicros(now));
}

// As in ECS, a rollback makes the last completed deployment the primary one again.
void FailRollout(Record& record, const std::string& reason, absl::Time now) {
  Deployment& failed = *FindDeployment(record, record.primary());
  const bool is_rollback = failed.outcome() != Deployment::OUTCOME_IN_PROGRESS;
  AbandonRollouts(record, reason, now);
  failed.set_rollout(Deployment::ROLLOUT_FAILED);
  failed.set_reason(reason);
  if (is_rollback ||
      !record.document().deployment_configuration().deployment_circuit_breaker().rollback()) {
    return;
  }
  const Deployment* target = RollbackTarget(record);
  if (target == nullptr) return;
  Deployment* good = FindDeployment(record, target->id());
  failed.set_outcome(Deployment::OUTCOME_ROLLBACK_IN_PROGRESS);
  failed.set_rolled_back_to(good->id());
  failed.clear_finished_at();
  good->set_rollout(Deployment::ROLLOUT_IN_PROGRESS);
  good->set_earlier_failures(good->failed_tasks());
  good->set_updated_at(absl::ToUnixMicros(now));
  record.set_primary(good->id());
}

std::string LastFailure(const ServiceTasks& tasks) {
  if (!tasks.service.daemon()) return tasks.backoff.reason();
  std::string reason;
  for (const auto& [ordinal, backoff] : tasks.host_backoffs)
    reason = std::max(reason, backoff.reason());
  return reason;
}

void CountFailures(Transaction& transaction, ServiceTasks& tasks) {
  const Service& service = tasks.service;
  const int32_t failures = std::exchange(tasks.failures, 0);
  if (failures == 0) return;
  if (tasks.backoff.rounds() == kRoundsBeforeEvent) {
    AddServiceEvent(transaction, service,
                    {.kind = ServiceEvent::kStartImpaired, .detail = tasks.backoff.reason()});
  }
  if (service.primary().rollout() != Deployment::ROLLOUT_IN_PROGRESS) return;
  transaction.UpdateService(service, [&](Record& record) {
    Deployment& primary = *FindDeployment(record, record.primary());
    primary.set_failed_tasks(primary.failed_tasks() + failures);
  });
  const Deployment& primary = service.primary();
  const int32_t failed = primary.failed_tasks() - primary.earlier_failures();
  if (!service.limits().deployment_circuit_breaker().enable() ||
      failed < BreakerThreshold(tasks.desired())) {
    return;
  }
  const std::string reason = StrCat("ECS deployment circuit breaker: tasks failed to start. ",
                                    failed, " failed, among them ", LastFailure(tasks));
  AddServiceEvent(transaction, service,
                  {.kind = ServiceEvent::kDeploymentFailed, .detail = reason});
  const uint64_t failed_id = primary.id();
  transaction.UpdateService(
      service, [&](Record& record) { FailRollout(record, reason, transaction.now()); });
  if (service.record.primary() == failed_id) return;
  AddServiceEvent(transaction, service, {ServiceEvent::kRollbackStarted});
}

}  // namespace

void RecordProgress(Transaction& transaction, ServiceTasks& tasks) {
  const Service& service = tasks.service;
  ReportTasks(transaction, service, ServiceEvent::kTasksStarted, tasks.started);
  ReportTasks(transaction, service, ServiceEvent::kTasksStopped, tasks.stopped);
  if (!service.active()) return;
  CountFailures(transaction, tasks);

  const int32_t healthy = tasks.Count({TaskCategory::kHealthy});
  const bool alone = tasks.CountsOf(service.record.primary()).present == tasks.present();
  if (service.primary().rollout() == Deployment::ROLLOUT_IN_PROGRESS && alone &&
      healthy >= tasks.desired()) {
    transaction.UpdateService(service,
                              [&](Record& record) { CompleteRollout(record, transaction.now()); });
    AddServiceEvent(transaction, service, {ServiceEvent::kDeploymentCompleted});
  }
  const bool steady = alone && healthy == tasks.desired() && healthy == tasks.present();
  if (steady == service.record.steady()) return;
  transaction.UpdateService(service, [&](Record& record) { record.set_steady(steady); });
  if (!steady) return;
  tasks.backoff = {};
  AddServiceEvent(transaction, service, {ServiceEvent::kSteadyState});
}

}  // namespace berth
