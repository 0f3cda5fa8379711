#include "scheduler/services/service_controller.h"

#include "absl/strings/str_cat.h"
#include "scheduler/services/replica_plan.h"
#include "scheduler/services/rollout.h"

namespace berth {
namespace {

using absl::StrCat;
using enum Standing;

const Task& Oldest(const Roster::Members& members) { return *members.begin()->second; }

}  // namespace

// Every task that starts or stops marks its service again. A service that runs out of budget, or
// that needs several steps, is therefore reconciled again soon.
bool ServiceController::ReconcileNext(int32_t& budget) {
  Roster* roster = rosters_.TakeDue();
  if (roster == nullptr) return false;
  RecordProgress(transaction_, *roster);
  if (!roster->service.active()) {
    WindUp(*roster, budget);
  } else if (roster->service.daemon()) {
    hosts_.ResumeUpgrades(*roster);
  } else {
    ReconcileReplicas(*roster, budget);
  }
  --budget;
  return true;
}

void ServiceController::ReconcileReplicas(Roster& roster, int32_t& budget) {
  const Service& service = roster.service;
  const absl::Time now = transaction_.now();
  const absl::Time held_until = rosters_.ReplacementsHeldUntil(service.cluster());
  if (roster.backoff.until() > now) rosters_.Mark(service, roster.backoff.until());
  if (held_until > now && roster.Count({kLost}) > 0) rosters_.Mark(service, held_until);

  int32_t idle = roster.Count({kOutgoingIdle});
  StopOutgoing(roster, kOutgoingIdle, idle, budget);
  const bool failed = service.primary().rollout() == Deployment::ROLLOUT_FAILED;
  ReplicaPlan plan =
      PlanReplicas(roster, !failed && roster.backoff.until() <= now, held_until <= now);
  if (plan.scale_in > 0) {
    for (const Task* task : ChooseScaleIn(roster, plan.scale_in)) {
      Stop(*task, ScalingReason(service), budget);
    }
  }
  for (; plan.stop_lost > 0 && budget > 0; --plan.stop_lost) {
    Stop(Oldest(roster.exposed(kLost)), "Its instance was lost, and the task was replaced", budget);
  }
  for (; plan.stop_unhealthy > 0 && budget > 0; --plan.stop_unhealthy) {
    Stop(Oldest(roster.exposed(kUnhealthy)), kUnhealthyReason, budget);
  }
  StopOutgoing(roster, kOutgoingFresh, plan.stop_outgoing, budget);
  StopOutgoing(roster, kOutgoingHealthy, plan.stop_outgoing, budget);
  Launch(roster, plan.launch, budget);
}

// A task that finds no room is created anyway, and waits like any other. It then starts as soon as
// there is room, and `berth explain` can say why it waits.
void ServiceController::Launch(Roster& roster, int32_t count, int32_t& budget) {
  if (count == 0) return;
  const Service& service = roster.service;
  const bool had_waiting = roster.Count({kWaiting}) > 0;
  const Task* waiting = nullptr;
  for (; count > 0 && budget > 0; --count, --budget) {
    std::shared_ptr<const berth::Launch> launch = service.launch;
    if (IsSplit(*launch)) {
      launch =
          OnProvider(transaction_.state(), *launch, NextProvider(*launch, roster.by_provider()));
    }
    const bool full = waiting != nullptr && waiting->launch == launch;
    const Task& task =
        placers_.Create(launch, transaction_.now(),
                        full ? std::nullopt : placers_.Place(*launch, placers_.ShapeOf(*launch)));
    if (task.waiting()) waiting = &task;
    roster.backoff.OnLaunch();
  }
  if (waiting == nullptr || had_waiting) return;
  const Diagnosis& why = placers_.ExplainQueue(*waiting);
  transaction_.AddServiceEvent(service,
                               StrCat(why.verdict == Verdict::kCapacityComing
                                          ? "waits for a machine. "
                                          : "was unable to place a task because no container "
                                            "instance met all of its requirements. ",
                                      why.summary));
}

void ServiceController::StopOutgoing(Roster& roster, Standing standing, int32_t& count,
                                     int32_t& budget) {
  const Service& service = roster.service;
  for (; count > 0 && budget > 0 && !roster.exposed(standing).empty(); --count) {
    const Task& task = Oldest(roster.exposed(standing));
    if (task.launch->record.deployment() != service.record.primary()) {
      Stop(task, ScalingReason(service), budget);
      continue;
    }
    const Instance& instance = *transaction_.state().FindInstance(task.placement->instance);
    Stop(task,
         instance.drain ? StrCat("Its instance, ", instance.host_id, ", is draining")
                        : StrCat("It was moved to make room for daemon ", instance.claims.room_for),
         budget);
  }
}

void ServiceController::WindUp(Roster& roster, int32_t& budget) {
  const Service& service = roster.service;
  const absl::Time now = transaction_.now();
  if (service.record.status() == store::v1::Service::STATUS_DRAINING) {
    if (roster.size() > roster.Count({kStopping, kStranded})) {
      for (const Task* task : roster.All()) Stop(*task, "Its service was deleted", budget);
    }
    if (roster.present() > 0) return;
    transaction_.UpdateService(service, [&](store::v1::Service& record) {
      record.set_status(store::v1::Service::STATUS_INACTIVE);
      record.set_inactive_at(absl::ToUnixMicros(now));
    });
    return;
  }
  const absl::Time expiry = absl::FromUnixMicros(service.record.inactive_at()) + kInactiveLife;
  if (now < expiry) {
    rosters_.Mark(service, expiry);
  } else if (roster.size() == 0) {
    rosters_.Erase(service);
    transaction_.EraseService(service);
  }
}

void ServiceController::Stop(const Task& task, absl::string_view reason, int32_t& budget) {
  transaction_.StopTask(task, StopCode::kServiceSchedulerInitiated, reason);
  --budget;
}

}  // namespace berth
