#include "scheduler/drain/host_controller.h"

#include "absl/strings/str_cat.h"
#include "base/log.h"

namespace berth {
namespace {

using absl::StrCat;

// A daemon that lacks a subnet address is retried this often, because it is not told when another
// instance frees one.
constexpr absl::Duration kRetryForRoom = absl::Seconds(30);

template <typename Set>
void Include(Set& set, uint32_t ordinal, bool included) {
  if (included) {
    set.insert(ordinal);
  } else {
    set.erase(ordinal);
  }
}

}  // namespace

HostController::HostController(Transaction& transaction, Placers& placers, Rosters& rosters)
    : transaction_(transaction), state_(transaction.state()), placers_(placers), rosters_(rosters) {
  rosters.on_daemon_task = [this](const Task& task) { Mark(task.placement->instance); };
  rosters.on_daemon = [this](const Service& daemon) {
    MarkAll(*state_.FindCluster(daemon.cluster()));
  };
}

void HostController::Start() {
  for (const auto& [id, instance] : state_.instances()) OnInstanceChanged(*instance);
}

void HostController::MarkAll(const Cluster& cluster) {
  for (const auto& [ordinal, instance] : cluster.instances) Mark(instance->id);
}

void HostController::OnInstanceChanged(const Instance& instance) {
  const Cluster& cluster = *state_.FindCluster(instance.cluster);
  if (instance.active) {
    if (instance.drain || instance.gated || !cluster.daemons.empty()) Mark(instance.id);
    if (instance.lost() || instance.drain || cluster.daemons.empty()) return;
    // When a host comes back, its copies count as healthy at once. The host must therefore be
    // counted before any host is planned, or an upgrade would treat those copies as spare.
    for (const auto& [ordinal, task] : instance.tasks) {
      if (!task->launch->daemon()) continue;
      const auto daemon = cluster.daemons.find(task->launch->record.service());
      if (daemon != cluster.daemons.end() &&
          rosters_.Of(*daemon->second).hosts.insert(instance.ordinal).second) {
        rosters_.Mark(*daemon->second, transaction_.now());
      }
    }
    return;
  }
  for (const auto& [name, daemon] : cluster.daemons) {
    Roster& roster = rosters_.Of(*daemon);
    roster.hosts.erase(instance.ordinal);
    roster.hosts_too_small.erase(instance.ordinal);
    roster.host_backoffs.erase(instance.ordinal);
    roster.hosts_awaiting_health.erase(instance.ordinal);
    rosters_.Mark(*daemon, transaction_.now());
  }
}

// A task that is not a daemon's matters only to a drain, to a daemon that lacks room, and to a
// daemon whose constraints refer to other tasks.
void HostController::OnTaskChanged(const Task& task, std::optional<TaskStage> /*before*/) {
  if (!task.placement) return;
  const Instance& instance = *state_.FindInstance(task.placement->instance);
  if (instance.drain || !instance.claims.room_for.empty() || instance.claims.follows_tasks) {
    Mark(instance.id);
  }
}

bool HostController::Reconcile(int32_t& budget) {
  for (; budget > 0; --budget) {
    const std::optional<InstanceId> id = agenda_.Take(transaction_.now());
    if (!id) return true;
    const Instance* instance = state_.FindInstance(*id);
    if (instance != nullptr && instance->active) ReconcileHost(*instance);
  }
  return false;
}

void HostController::ReconcileHost(const Instance& instance) {
  const absl::Time now = transaction_.now();
  EnforceDeadline(instance);
  HostPlan plan = PlanHost(state_, instance, rosters_, placers_, now);
  agenda_.Mark(instance.id, plan.next);
  for (const DaemonPlan& daemon : plan.daemons) {
    Carry(daemon, instance);
    Tell(daemon, instance);
  }
  if (instance.gated && plan.claims.gate_for.empty()) {
    transaction_.UpdateInstance(instance, [](Instance& opened) { opened.gated = false; });
  }
  transaction_.SetClaims(instance, std::move(plan.claims));
  if (plan.drained && !instance.drain->completed()) {
    Log(LogLevel::kInfo, "drain completed", {{"host", instance.host_id}});
    transaction_.UpdateInstance(instance,
                                [&](Instance& drained) { drained.drain->completed_at = now; });
  }
}

void HostController::EnforceDeadline(const Instance& instance) {
  if (!instance.drain || instance.drain->completed() || !HasHappened(instance.drain->deadline))
    return;
  const absl::Time now = transaction_.now();
  if (now < instance.drain->deadline) {
    agenda_.Mark(instance.id, instance.drain->deadline);
  } else if (instance.drain->force) {
    // The daemons stop after these tasks, in their usual order.
    for (const auto& [ordinal, task] : instance.tasks) {
      if (task->launch->daemon()) continue;
      transaction_.StopTask(
          *task, StopCode::kServiceSchedulerInitiated,
          StrCat("The drain of ", instance.host_id, " was forced at its deadline"));
    }
  } else {
    Log(LogLevel::kWarning, "drain abandoned at its deadline", {{"host", instance.host_id}});
    transaction_.UpdateInstance(instance, [&](Instance& kept) {
      kept.EndDrain();
      kept.drain_abandoned_at = now;
    });
  }
}

void HostController::Carry(const DaemonPlan& daemon, const Instance& instance) {
  const Service& service = *daemon.service;
  Roster& roster = rosters_.Of(service);
  const size_t hosts = roster.hosts.size();
  Include(roster.hosts, instance.ordinal,
          daemon.should_run && !instance.lost() && !daemon.too_small);
  Include(roster.hosts_too_small, instance.ordinal, daemon.too_small);
  Include(roster.hosts_awaiting_health, instance.ordinal, daemon.awaits_health);
  if (roster.hosts.size() != hosts || !roster.hosts_awaiting_health.empty()) {
    rosters_.Mark(service, transaction_.now());
  }
  if (daemon.verdict == Verdict::kFull && service.launch->reservation.enis > 0) {
    agenda_.Mark(instance.id, transaction_.now() + kRetryForRoom);
  }
  if (daemon.stop != nullptr) {
    transaction_.StopTask(*daemon.stop, StopCode::kServiceSchedulerInitiated, daemon.stop_reason);
  }
  if (!daemon.start) return;
  // Another daemon may just have taken the room. If so, its new task has marked the instance again.
  const std::shared_ptr<const Shape> shape = placers_.ShapeOf(*service.launch);
  const Site site{instance, instance.usage, state_.subnets()};
  if (!Fit(*shape, site).empty()) return;
  placers_.Create(service.launch, transaction_.now(), Grant(*shape, site));
  const auto backoff = roster.host_backoffs.find(instance.ordinal);
  if (backoff != roster.host_backoffs.end()) backoff->second.OnLaunch();
}

// Each kind of problem gets one service event for each deployment, from the first host that has it.
void HostController::Tell(const DaemonPlan& daemon, const Instance& instance) {
  const auto tell = [&](const std::string& topic, const std::string& message) {
    if (!rosters_.Of(*daemon.service).told.insert(topic).second) return;
    transaction_.AddServiceEvent(*daemon.service, message);
  };
  for (const std::string& name : daemon.skipped) {
    tell("after " + name, StrCat("does not wait for daemon ", name, " on ", instance.host_id,
                                 ": there is no such daemon, or it does not run there."));
  }
  if (daemon.verdict != Verdict::kHeld) {
    tell(std::string(NameOf(daemon.verdict)),
         StrCat("was unable to place a task on ", instance.host_id, " because ", daemon.blocker,
                "."));
  }
}

void HostController::ResumeUpgrades(Roster& roster) {
  const Cluster& cluster = *state_.FindCluster(roster.service.cluster());
  auto& hosts = roster.hosts_awaiting_health;
  for (int32_t spare = SpareCopies(roster); spare > 0 && !hosts.empty(); --spare) {
    Mark(cluster.instances.at(hosts.extract(hosts.begin()).value())->id);
  }
}

}  // namespace berth
