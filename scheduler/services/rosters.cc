#include "scheduler/services/rosters.h"

#include "absl/strings/str_cat.h"

namespace berth {
namespace {

// A task that has run for longer than this before it ends is replaced at once.
constexpr absl::Duration kShortLife = absl::Minutes(1);

bool HasFailed(const Task& task) {
  return task.stop_code == StopCode::kFailedToStart ||
         task.stop_code == StopCode::kEssentialContainerExited ||
         (task.stop_code == StopCode::kServiceSchedulerInitiated &&
          task.stop_reason == kUnhealthyReason);
}

// Returns a waiting task that the service no longer needs, or null if it has none.
const Task* Needless(const Roster& roster) {
  const Roster::Members& superseded = roster.exposed(Standing::kSuperseded);
  if (!superseded.empty()) return superseded.begin()->second;
  const Roster::Members& waiting = roster.exposed(Standing::kWaiting);
  return !waiting.empty() && roster.staying() > roster.desired() ? waiting.rbegin()->second
                                                                 : nullptr;
}

}  // namespace

void Rosters::Start() {
  for (const auto& [name, cluster] : state_.clusters()) {
    CheckMassLoss(*cluster);
    for (const auto& [service_name, service] : cluster->services) OnServiceChanged(*service);
  }
  for (const auto& [id, task] : state_.tasks()) {
    if (task->launch->in_service()) Sort(*task);
  }
}

void Rosters::Erase(const Service& service) {
  services_.Forget(KeyOf(service));
  entries_.erase(KeyOf(service));
}

Roster* Rosters::TakeDue() {
  const std::optional<Key> key = services_.Take(transaction_.now());
  return key ? &entries_.at(*key).roster : nullptr;
}

bool Rosters::CatchUp(int32_t& budget) {
  for (; budget > 0; --budget) {
    const std::optional<TaskId> id = tasks_.Take(transaction_.now());
    if (!id) return true;
    Sort(*state_.FindTask(*id));
  }
  return false;
}

bool Rosters::WithdrawNeedless(int32_t& budget) {
  for (; budget > 0; --budget) {
    const std::optional<Key> key = withdrawals_.Take(transaction_.now());
    if (!key) return true;
    const Roster& roster = entries_.at(*key).roster;
    if (const Task* task = Needless(roster)) {
      transaction_.StopTask(*task, StopCode::kServiceSchedulerInitiated,
                            ScalingReason(roster.service));
    }
  }
  return false;
}

Roster& Rosters::Sort(const Task& task) {
  const Key key{task.cluster(), task.launch->record.service()};
  Roster& roster = entries_.at(key).roster;
  const Instance* instance =
      task.placement ? state_.FindInstance(task.placement->instance) : nullptr;
  tasks_.Forget(task.id);
  tasks_.Mark(task.id, roster.Update(task, instance, transaction_.now()));
  services_.Mark(key, transaction_.now());
  if (Needless(roster) != nullptr) withdrawals_.Mark(key, transaction_.now());
  if (task.launch->daemon()) on_daemon_task(task);
  return roster;
}

void Rosters::OnTaskChanged(const Task& task, std::optional<TaskStage> before) {
  if (!task.launch->in_service()) return;
  Roster& roster = Sort(task);
  if (!task.placement) return;
  if (!before || before->status == TaskStatus::kProvisioning) roster.started.Add(task.id);
  if (!before || !before->wanted || task.wanted()) return;
  if (task.stop_code == StopCode::kServiceSchedulerInitiated) roster.stopped.Add(task.id);
  if (HasFailed(task)) NoteFailure(roster, task);
}

void Rosters::NoteFailure(Roster& roster, const Task& task) {
  if (task.launch->record.deployment() != roster.service.record.primary()) return;
  ++roster.failures;
  Backoff& backoff =
      task.launch->daemon()
          ? roster.host_backoffs[state_.FindInstance(task.placement->instance)->ordinal]
          : roster.backoff;
  const absl::Time now = transaction_.now();
  if (task.stop_code == StopCode::kEssentialContainerExited && HasHappened(task.started_at) &&
      now - task.started_at >= kShortLife) {
    backoff = {};
  }
  backoff.OnFailure(now, absl::StrCat("task ", task.id.Short(), " on ",
                                      task.placement->host->host_id, ": ", task.stop_reason));
}

void Rosters::OnServiceChanged(const Service& service) {
  Entry& entry = entries_.try_emplace(KeyOf(service), service).first->second;
  Mark(service, transaction_.now());
  std::string signature = absl::StrCat(service.record.primary(), " ", service.record.status(), " ",
                                       service.primary().rollout() == Deployment::ROLLOUT_FAILED,
                                       service.record.document().SerializeAsString());
  if (signature == entry.signature) return;
  entry.signature = std::move(signature);
  Roster& roster = entry.roster;
  roster.failures = 0;
  roster.backoff = {};
  roster.host_backoffs.clear();
  roster.told.clear();
  if (!service.daemon() || !service.active()) {
    roster.hosts.clear();
    roster.hosts_too_small.clear();
    roster.hosts_awaiting_health.clear();
  }
  for (const Task* task : roster.All()) Sort(*task);
  if (service.daemon()) on_daemon(service);
}

void Rosters::OnClaimsChanged(const Instance& instance) {
  for (const auto& [ordinal, task] : instance.tasks) {
    if (task->launch->in_service() && !task->launch->daemon()) Sort(*task);
  }
}

void Rosters::OnInstanceChanged(const Instance& instance) {
  OnClaimsChanged(instance);
  CheckMassLoss(*state_.FindCluster(instance.cluster));
}

void Rosters::CheckMassLoss(const Cluster& cluster) {
  const int32_t away = cluster.totals.disconnected_instances + cluster.totals.lost_instances;
  absl::Time& until = held_until_[cluster.name()];
  if (away >= 2 && away > cluster.totals.connected_instances) {
    until = absl::InfiniteFuture();
  } else if (until == absl::InfiniteFuture()) {
    until = transaction_.now() + kMassLossGrace;
    for (const auto& [name, service] : cluster.services) Mark(*service, transaction_.now());
  }
}

absl::Time Rosters::ReplacementsHeldUntil(const std::string& cluster) const {
  const auto found = held_until_.find(cluster);
  return found == held_until_.end() ? absl::InfinitePast() : found->second;
}

}  // namespace berth
