#include "scheduler/daemons/host_controller.h"

#include "base/log.h"
#include "model/service_event.h"

namespace berth {
namespace {

// A daemon that lacks a subnet address is retried this often, because it is not told when another
// instance frees one.
constexpr absl::Duration kRetryForRoom = absl::Seconds(30);
// Planning a host looks at this many of its tasks for one unit of the budget. A drain may stop
// them.
constexpr size_t kTasksPerUnit = 20;

// Returns whether the set has changed.
bool Include(absl::btree_set<uint32_t>& set, uint32_t ordinal, bool included) {
  return included ? set.insert(ordinal).second : set.erase(ordinal) > 0;
}

// Notes the plan in the daemon's sets of hosts, and returns whether the daemon must be reconciled.
bool NoteHost(ServiceTasks& tasks, const DaemonPlan& daemon, const Instance& instance) {
  const uint32_t host = instance.ordinal;
  const bool counts = daemon.should_run && !instance.lost() && !daemon.excused;
  bool changed = Include(tasks.hosts, host, counts);
  changed |=
      Include(tasks.hosts_blocked, host, counts && !daemon.blocker.empty() && !daemon.starting);
  Include(tasks.hosts_excused, host, daemon.excused);
  Include(tasks.hosts_awaiting_health, host, daemon.awaits_health);
  Include(tasks.hosts_awaiting_trial, host, daemon.awaits_trial);
  if (daemon.ready) tasks.blamed_instances.erase(instance.id);
  if (daemon.restarts && !tasks.host_on_trial) tasks.host_on_trial = host;
  if (tasks.host_on_trial == host && (daemon.ready || !counts)) tasks.host_on_trial.reset();
  return changed || !tasks.hosts_awaiting_health.empty() || !tasks.hosts_awaiting_trial.empty();
}

}  // namespace

HostController::HostController(Transaction& transaction, ClusterRotation& rotation,
                               Placers& placers, ServiceTracker& tracker)
    : transaction_(transaction),
      state_(transaction.state()),
      rotation_(rotation),
      placers_(placers),
      tracker_(tracker) {
  transaction.changes().instance.Connect(this, &HostController::OnInstanceChanged);
  transaction.changes().task.Connect(this, &HostController::OnTaskChanged);
  tracker.daemon_task_changed.Connect([this](const Task& task) {
    due_.Mark(task.cluster(), task.placement->instance, transaction_.now());
  });
  tracker.prefetched.Connect([this](const Instance& instance) { Mark(instance); });
  tracker.daemon_due.Connect(this, &HostController::ResumeWaitingHosts);
  tracker.daemon_changed.Connect([this](const Service& daemon) { MarkAll(daemon.cluster()); });
}

void HostController::Start() {
  for (const auto& [id, instance] : state_.instances()) OnInstanceChanged(*instance);
}

void HostController::MarkAll(const std::string& cluster) {
  sweeps_[cluster] = 0;
  rotation_.Mark(cluster, transaction_.now());
}

const Instance* HostController::ContinueSweep(const std::string& cluster) {
  const auto sweep = sweeps_.find(cluster);
  if (sweep == sweeps_.end()) return nullptr;
  const auto& instances = state_.FindCluster(cluster)->instances;
  const auto next = instances.lower_bound(sweep->second);
  if (next == instances.end()) {
    sweeps_.erase(sweep);
    return nullptr;
  }
  sweep->second = next->first + 1;
  return next->second;
}

void HostController::OnInstanceChanged(const Instance& instance) {
  const Cluster& cluster = *state_.FindCluster(instance.cluster);
  if (instance.active) {
    if (instance.drain || instance.gated || !cluster.daemons.empty()) Mark(instance);
    if (instance.lost() || instance.drain || cluster.daemons.empty()) return;
    // When a host comes back, its copies count as healthy at once. The host must therefore be
    // counted before any host is planned, or an upgrade would treat those copies as spare.
    for (const auto& [ordinal, task] : instance.tasks) {
      if (!task->task_template->daemon()) continue;
      const auto daemon = cluster.daemons.find(task->task_template->record.service());
      if (daemon != cluster.daemons.end() &&
          tracker_.Of(*daemon->second).hosts.insert(instance.ordinal).second) {
        tracker_.Mark(*daemon->second, transaction_.now());
      }
    }
    return;
  }
  for (const auto& [name, daemon] : cluster.daemons) {
    tracker_.Of(*daemon).ForgetHost(instance.ordinal);
    tracker_.Of(*daemon).blamed_instances.erase(instance.id);
    tracker_.Mark(*daemon, transaction_.now());
  }
}

// A task that is not a daemon's matters only to a drain, to a daemon that lacks room, and to a
// daemon whose constraints refer to other tasks.
void HostController::OnTaskChanged(const Task& task, std::optional<TaskLifecycle> /*before*/) {
  if (!task.placement) return;
  const Instance& instance = *state_.FindInstance(task.placement->instance);
  if (instance.drain || !instance.claims.room_for.empty() || instance.claims.follows_tasks) {
    Mark(instance);
  }
}

bool HostController::Reconcile(const std::string& cluster, int32_t& budget) {
  for (; budget > 0; --budget) {
    const Instance* instance = ContinueSweep(cluster);
    if (instance == nullptr) {
      const std::optional<InstanceId> id = due_.Take(cluster, transaction_.now());
      if (!id) return true;
      instance = state_.FindInstance(*id);
    }
    if (instance == nullptr || !instance->active) continue;
    budget -= static_cast<int32_t>(state_.FindCluster(cluster)->daemons.size() +
                                   instance->tasks.size() / (instance->drain ? 2 : kTasksPerUnit));
    ReconcileHost(*instance);
  }
  return false;
}

void HostController::ReconcileHost(const Instance& instance) {
  const absl::Time now = transaction_.now();
  EnforceDeadline(instance);
  HostPlan plan = PlanHost(state_, instance, tracker_, placers_, now);
  MarkAt(instance, plan.next);
  for (const DaemonPlan& daemon : plan.daemons) {
    ApplyPlan(daemon, instance);
    ReportProblems(daemon, instance);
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
    MarkAt(instance, instance.drain->deadline);
  } else if (instance.drain->force) {
    // The daemons stop after these tasks, in their usual order.
    for (const auto& [ordinal, task] : instance.tasks) {
      if (task->task_template->daemon()) continue;
      transaction_.StopTask(*task, instance.drain->interrupted
                                       ? StopCause(StopCause::kInterrupted)
                                       : StopCause(StopCause::kDrainForced, instance.host_id));
    }
  } else {
    Log(LogLevel::kWarning, "drain abandoned at its deadline", {{"host", instance.host_id}});
    const std::string blockers = explain_drain(instance);
    transaction_.UpdateInstance(instance, [&](Instance& kept) {
      kept.abandoned_drain_blockers = blockers;
      kept.EndDrain();
      kept.drain_abandoned_at = now;
    });
  }
}

void HostController::ApplyPlan(const DaemonPlan& daemon, const Instance& instance) {
  const Service& service = *daemon.service;
  ServiceTasks& tasks = tracker_.Of(service);
  if (NoteHost(tasks, daemon, instance)) tracker_.Mark(service, transaction_.now());
  if (daemon.verdict == Verdict::kFull && service.task_template->reservation.resources.enis() > 0) {
    MarkAt(instance, transaction_.now() + kRetryForRoom);
  }
  if (daemon.prefetches) MarkAt(instance, tracker_.Prefetch(service, instance));
  if (daemon.stop != nullptr) {
    transaction_.StopTask(*daemon.stop, daemon.stop_cause);
  }
  if (!daemon.start) return;
  // Another daemon may just have taken the room. If so, its new task has marked the instance again.
  const std::shared_ptr<const Shape> shape = placers_.ShapeOf(*service.task_template);
  const Site site{instance, instance.usage, state_.subnets()};
  if (!Fit(*shape, site).empty()) return;
  placers_.Create(service.task_template, transaction_.now(), Grant(*shape, site));
  const auto backoff = tasks.host_backoffs.find(instance.ordinal);
  if (backoff != tasks.host_backoffs.end()) backoff->second.OnLaunch();
}

// These problems block nothing, so each gets one service event for each deployment, from the first
// host that has it.
void HostController::ReportProblems(const DaemonPlan& daemon, const Instance& instance) {
  const auto report_once = [&](const std::string& topic, const ServiceEvent& event) {
    if (!tracker_.Of(*daemon.service).reported_problems.insert(topic).second) return;
    AddServiceEvent(transaction_, *daemon.service, event);
  };
  for (const std::string& name : daemon.skipped) {
    report_once("after " + name, {.kind = ServiceEvent::kDaemonDependencySkipped,
                                  .place = instance.host_id,
                                  .subject = name});
  }
  if (daemon.too_small) {
    report_once("too small", {.kind = ServiceEvent::kDaemonPlacementFailure,
                              .place = instance.host_id,
                              .detail = daemon.blocker});
  }
}

void HostController::ResumeWaitingHosts(ServiceTasks& tasks) {
  const Cluster& cluster = *state_.FindCluster(tasks.service.cluster());
  auto& hosts = tasks.hosts_awaiting_health;
  for (int32_t spare = SpareCopies(tasks); spare > 0 && !hosts.empty(); --spare) {
    Mark(*cluster.instances.at(hosts.extract(hosts.begin()).value()));
  }
  auto& unhealthy = tasks.hosts_awaiting_trial;
  if (!tasks.host_on_trial && !unhealthy.empty())
    Mark(*cluster.instances.at(unhealthy.extract(unhealthy.begin()).value()));
}

}  // namespace berth
