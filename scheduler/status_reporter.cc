#include "scheduler/status_reporter.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "scheduler/daemons/host_plan.h"
#include "scheduler/placement/explain/wording.h"

namespace berth {
namespace {

using absl::StrCat;
using enum TaskCategory;

void AddOnce(std::vector<std::string>& lines, std::string line) {
  if (std::ranges::count(lines, line) == 0) lines.push_back(std::move(line));
}

// Returns "task 7f3a91c2 on host-1", followed by " and 3 more" if there are more.
std::string NameTasks(const Task& task, size_t count) {
  return StrCat("task ", task.id.Short(),
                task.placement ? StrCat(" on ", task.placement->host->host_id) : "",
                count > 1 ? StrCat(" and ", count - 1, " more") : "");
}

// Names the tasks in these categories, or returns "" if there are none.
std::string NameTasks(const ServiceTasks& tasks, std::initializer_list<TaskCategory> categories,
                      std::initializer_list<bool> protections = {false, true}) {
  const Task* first = nullptr;
  size_t count = 0;
  for (const TaskCategory category : categories) {
    for (const bool is_protected : protections) {
      const ServiceTasks::Members& members =
          is_protected ? tasks.protected_tasks(category) : tasks.unprotected(category);
      if (first == nullptr && !members.empty()) first = members.begin()->second;
      count += members.size();
    }
  }
  return first == nullptr ? "" : NameTasks(*first, count);
}

}  // namespace

absl::string_view StatusReport::VerdictName() const {
  constexpr const char* kNames[] = {"IN_PROGRESS", "STEADY",     "FAILED",   "REPLACED",
                                    "DELETED",     "ACTIVE",     "CORDONED", "DRAINING",
                                    "DRAINED",     "UNREACHABLE"};
  const Condition* condition = std::get_if<Condition>(&verdict);
  return condition != nullptr ? kNames[*condition] : NameOf(std::get<Verdict>(verdict));
}

StatusReport StatusReporter::OnService(const Service& service) {
  const ServiceTasks& tasks = tracker_.Of(service);
  if (!service.active()) {
    return {StatusReport::kDeleted,
            StrCat("It was deleted, and has ", Counted(tasks.present(), "task"), " left.")};
  }
  const Deployment& primary = service.primary();
  const std::string name = DeploymentName(primary.id());
  const std::string tally = StrCat(WithCommas(tasks.Count({kHealthy})), " of ",
                                   Counted(tasks.desired(), "task"), " healthy");
  StatusReport report{StatusReport::kInProgress, StrCat("It has ", tally, ".")};
  if (primary.rollout() == Deployment::ROLLOUT_FAILED) {
    return {StatusReport::kFailed,
            StrCat("Its deployment ", name, " has failed, and starts no more tasks."),
            {primary.reason() + "."},
            {"Deploy a revision that works."}};
  }
  if (service.record.steady() && tasks.hosts_too_small.empty())
    return {StatusReport::kSteady, report.headline};
  if (primary.rollout() == Deployment::ROLLOUT_IN_PROGRESS) {
    const bool rollback = primary.outcome() != Deployment::OUTCOME_IN_PROGRESS;
    report.headline = StrCat(rollback ? "It is rolling back to " : "It is rolling out ", name,
                             ", with ", tally, ".");
  }
  service.daemon() ? AddDaemonBlockers(tasks, report) : AddReplicaBlockers(tasks, report);
  if (const std::string names = NameTasks(tasks, {kStarting}); !names.empty()) {
    report.blockers.push_back(StrCat("Not yet healthy: ", names,
                                     ". A task counts as healthy once its health check passes or, "
                                     "if it has none, after running for ",
                                     ShortDuration(service.policy.settle_time), "."));
  }
  if (const std::string names = NameTasks(tasks, {kStopping}); !names.empty()) {
    report.blockers.push_back(StrCat("Still stopping: ", names, "."));
  }
  return report;
}

void StatusReporter::AddReplicaBlockers(const ServiceTasks& tasks, StatusReport& report) {
  const Service& service = tasks.service;
  if (!tasks.unprotected(kWaiting).empty()) {
    report.placement = placers_.Explain(*tasks.unprotected(kWaiting).begin()->second);
    if (report.placement->verdict != Verdict::kFits) report.verdict = report.placement->verdict;
    report.blockers.push_back(StrCat("Without a place: ", NameTasks(tasks, {kWaiting}), ". ",
                                     SummaryOf(*report.placement)));
    if (report.placement->verdict == Verdict::kNeverFits && report.placement->groups.empty()) {
      report.remedies.emplace_back(
          "Deploy a revision that fits, or add an instance that can hold this one.");
    }
  }
  if (tasks.backoff.until() > now_) {
    report.verdict = Verdict::kHeld;
    report.blockers.push_back(StrCat("Its tasks keep failing, so the next starts in ",
                                     ShortDuration(tasks.backoff.until() - now_), ". The last was ",
                                     tasks.backoff.reason(), "."));
    report.remedies.emplace_back("Read that task's output with `berth logs`, and deploy a fix.");
  }
  if (const std::string names = NameTasks(tasks, {kUnhealthy}); !names.empty()) {
    report.blockers.push_back(StrCat("Unhealthy, and being replaced: ", names, "."));
  }
  if (tasks.Count({kLost}) > 0 && tracker_.ReplacementsPausedUntil(service.cluster()) > now_) {
    report.verdict = Verdict::kHeld;
    report.blockers.push_back(
        StrCat("Unreachable, but not replaced while most instances are disconnected or have only "
               "just reconnected: ",
               NameTasks(tasks, {kLost}), "."));
    report.remedies.emplace_back(
        "Restore the link to the hosts, or deregister those that are gone.");
  }
  AddOutgoingBlockers(tasks, report);
}

void StatusReporter::AddOutgoingBlockers(const ServiceTasks& tasks, StatusReport& report) const {
  const Service& service = tasks.service;
  const int32_t desired = tasks.desired();
  std::string protected_tasks =
      NameTasks(tasks, {kOutgoingIdle, kOutgoingFresh, kOutgoingHealthy}, {true});
  if (tasks.staying() > desired) protected_tasks = NameTasks(tasks, {kStarting, kHealthy}, {true});
  if (!protected_tasks.empty()) {
    report.Block(Verdict::kHeld);
    report.blockers.push_back(StrCat("Protected from being stopped: ", protected_tasks, "."));
    report.remedies.emplace_back("Wait for the protection to end, or use `berth task unprotect`.");
  }
  const std::string outgoing = NameTasks(tasks, {kOutgoingFresh, kOutgoingHealthy}, {false});
  if (outgoing.empty() || tasks.Count({kStarting, kStopping}) > 0) return;
  // Stopping old tasks would not help one that fits nowhere, or that has a machine coming.
  if (report.placement && report.placement->verdict >= Verdict::kNeverFits) return;
  const bool capped = tasks.staying() < desired && tasks.present() >= service.MaxTasks(desired);
  if (!capped && tasks.Count({kWaiting}) == 0) return;
  report.Block(Verdict::kHeld);
  report.blockers.push_back(StrCat(
      "Kept running, and still using its resources: ", outgoing, ", since minimumHealthyPercent ",
      service.limits().minimum_healthy_percent(), " needs ",
      Counted(service.MinHealthy(desired), "healthy task"),
      capped
          ? StrCat(", and maximumPercent ", service.limits().maximum_percent(), " allows no more.")
          : "."));
  report.remedies.push_back(StrCat("Lower minimumHealthyPercent of ", service.name(),
                                   " so that an old task can stop first, or ",
                                   capped ? "raise its maximumPercent." : "add an instance."));
}

void StatusReporter::AddDaemonBlockers(const ServiceTasks& tasks, StatusReport& report) {
  const Cluster& cluster = *state_.FindCluster(tasks.service.cluster());
  absl::btree_set<uint32_t> lacking = tasks.hosts;
  lacking.insert(tasks.hosts_too_small.begin(), tasks.hosts_too_small.end());
  for (const auto& [ordinal, task] : tasks.unprotected(kHealthy)) {
    lacking.erase(state_.FindInstance(task->placement->instance)->ordinal);
  }
  size_t looked_at = 0;
  for (const uint32_t ordinal : lacking) {
    if (looked_at++ == kMaxNamed) {
      report.blockers.push_back(StrCat("It also lacks a healthy copy on ",
                                       Counted(std::ssize(lacking) - kMaxNamed, "more instance"),
                                       "."));
      return;
    }
    const Instance& instance = *cluster.instances.at(ordinal);
    const HostPlan plan = PlanHost(state_, instance, tracker_, placers_, now_);
    const DaemonPlan& daemon = *plan.Of(tasks.service);
    if (daemon.blocker.empty()) continue;
    if (!daemon.starting) report.Block(daemon.verdict);
    report.blockers.push_back(StrCat("On ", instance.host_id, ", ", daemon.blocker, "."));
    if (daemon.verdict == Verdict::kFull) AddMovingReplicas(instance, report);
  }
}

StatusReport StatusReporter::OnDeployment(const Service& service, const Deployment& deployment) {
  if (deployment.id() == service.record.primary()) return OnService(service);
  const std::string now_at = StrCat("Service ", service.name(), " is now on ",
                                    DeploymentName(service.record.primary()), ".");
  if (deployment.rollout() != Deployment::ROLLOUT_FAILED) {
    return {
        StatusReport::kReplaced,
        StrCat(deployment.reason().empty() ? "It completed." : deployment.reason(), " ", now_at)};
  }
  return {StatusReport::kFailed,
          StrCat("It failed", deployment.rolled_back_to() != 0 ? ", and was rolled back. " : ". ",
                 now_at),
          {deployment.reason() + "."},
          {"Deploy a revision that works."}};
}

// Adds the replicas that must leave the instance, with what blocks each of their services.
void StatusReporter::AddMovingReplicas(const Instance& instance, StatusReport& report) {
  absl::btree_map<std::string, std::vector<const Task*>> by_service;
  for (const auto& [ordinal, task] : instance.tasks) {
    const bool moves =
        instance.drain || std::ranges::count(instance.claims.evictions, task->id) > 0;
    if (moves && task->wanted() && task->task_template->in_service() &&
        !task->task_template->daemon()) {
      by_service[task->task_template->record.service()].push_back(task);
    }
  }
  size_t named = 0;
  for (const auto& [name, tasks] : by_service) {
    std::string line = StrCat("Service ", name, " has not yet moved ",
                              NameTasks(*tasks.front(), tasks.size()), ".");
    if (named++ < kMaxNamed) {
      const StatusReport why = OnService(*state_.FindCluster(instance.cluster)->FindService(name));
      for (const std::string& blocker : why.blockers) absl::StrAppend(&line, " ", blocker);
      for (const std::string& remedy : why.remedies) AddOnce(report.remedies, remedy);
    }
    report.blockers.push_back(std::move(line));
  }
}

void StatusReporter::AddDrainBlockers(const Instance& instance, StatusReport& report) {
  AddMovingReplicas(instance, report);
  const Cluster& cluster = *state_.FindCluster(instance.cluster);
  std::vector<const Task*> standalone;
  std::vector<const Task*> stopping;
  for (const auto& [ordinal, task] : instance.tasks) {
    if (!task->wanted()) {
      stopping.push_back(task);
    } else if (!task->task_template->in_service()) {
      standalone.push_back(task);
    }
  }
  if (!standalone.empty()) {
    report.blockers.push_back(StrCat("Allowed to run until it finishes: ",
                                     NameTasks(*standalone.front(), standalone.size()), "."));
    report.remedies.emplace_back(
        "Stop that task, or drain again with --deadline and --on-deadline force.");
  }
  if (!instance.unknown_tasks.empty()) {
    report.blockers.push_back(StrCat("It runs ",
                                     Counted(std::ssize(instance.unknown_tasks), "task"),
                                     " that the server has no record of."));
    report.remedies.emplace_back("Let those end, or use `berth instance stop-unknown`.");
  }
  if (!stopping.empty()) {
    report.blockers.push_back(
        StrCat("Still stopping: ", NameTasks(*stopping.front(), stopping.size()), "."));
  }
  for (const auto& [ordinal, task] : instance.tasks) {
    if (!task->wanted() || !task->task_template->daemon()) continue;
    const Service& daemon = *cluster.FindService(task->task_template->record.service());
    if (daemon.policy.drain == DrainMode::kKeep) continue;
    report.blockers.push_back(StrCat(
        "Daemon ", daemon.name(),
        " is waiting for its turn to stop (berth:drain=", NameOf(daemon.policy.drain), ")."));
  }
}

StatusReport StatusReporter::OnInstance(const Instance& instance) {
  const auto since = [&](absl::Time time) { return ShortDuration(now_ - time); };
  StatusReport report{
      StatusReport::kActive,
      StrCat("It accepts new tasks, and has ", Counted(std::ssize(instance.tasks), "task"), ".")};
  if (instance.drain && instance.drain->completed()) {
    report = {StatusReport::kDrained,
              StrCat("Its drain completed ", since(instance.drain->completed_at),
                     " ago, so it can be removed.")};
  } else if (instance.drain) {
    const Drain& drain = *instance.drain;
    report = {StatusReport::kDraining,
              StrCat("It has been draining for ", since(drain.started_at),
                     drain.deadline > now_
                         ? StrCat(", and is ", drain.force ? "forced" : "made active again", " in ",
                                  ShortDuration(drain.deadline - now_))
                         : "",
                     ".")};
    AddDrainBlockers(instance, report);
  } else if (!instance.connected) {
    report = {StatusReport::kUnreachable, "It takes no new tasks."};
  } else if (instance.unaccounted) {
    report = {Verdict::kHeld,
              "It takes no new tasks until its agent has reported the tasks that it runs."};
  } else if (!instance.IsAccountedFor()) {
    report = {Verdict::kHeld,
              StrCat("It runs ", Counted(std::ssize(instance.unknown_tasks), "task"),
                     " that the server has no record of, and takes no new tasks until they end."),
              {},
              {"Let them end, or use `berth instance stop-unknown`."}};
  } else if (instance.cordoned) {
    report = {StatusReport::kCordoned,
              "It takes no new tasks.",
              {},
              {"Lift the cordon with `berth instance uncordon`."}};
  } else if (instance.short_of_disk()) {
    report = {Verdict::kHeld,
              StrCat("It is short of disk, and takes no new tasks: ", instance.disk_shortage, "."),
              {},
              {"Free some space on the host. Its agent has already removed the unused images and "
               "containers that it can."}};
  } else if (instance.gated) {
    report = {Verdict::kHeld,
              StrCat("It takes no other tasks until daemon ", instance.claims.gate_for, " is up."),
              {},
              {"If tasks need not wait for a daemon, give the daemon the tag berth:gate=false."}};
  }
  if (HasHappened(instance.drain_abandoned_at)) {
    absl::StrAppend(&report.headline, " Its last drain was abandoned at its deadline, ",
                    since(instance.drain_abandoned_at), " ago.");
  }
  if (!instance.connected) {
    report.blockers.emplace_back(instance.lost() ? "Its agent has been declared lost."
                                                 : "Its agent is disconnected.");
    report.remedies.emplace_back(
        "Bring the agent back, or use `berth instance deregister --force`.");
    return report;
  }
  for (const DaemonPlan& daemon : PlanHost(state_, instance, tracker_, placers_, now_).daemons) {
    if (daemon.blocker.empty()) continue;
    report.blockers.push_back(
        StrCat("Daemon ", daemon.service->name(), " is missing: ", daemon.blocker, "."));
  }
  if (!instance.drain) AddMovingReplicas(instance, report);
  return report;
}

}  // namespace berth
