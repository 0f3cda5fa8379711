#include "scheduler/status/status_reporter.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "scheduler/daemons/host_plan.h"
#include "scheduler/placement/explain/impairment_wording.h"

namespace berth {
namespace {

using absl::StrCat;

constexpr size_t kMaxDrainReasonBytes = 2048;

void AddOnce(std::vector<std::string>& lines, std::string line) {
  if (std::ranges::count(lines, line) == 0) lines.push_back(std::move(line));
}

}  // namespace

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
  if (!instance.engine_problem.empty() && !instance.tasks.empty()) {
    report.blockers.push_back(
        StrCat("No task can stop, because ", CauseOfImpairment(instance), "."));
    report.remedies.push_back(RemedyOfImpairment(instance) + ".");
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

std::string StatusReporter::DrainBlockers(const Instance& instance) {
  StatusReport report;
  AddDrainBlockers(instance, report);
  return Excerpt(absl::StrJoin(report.blockers, " "), kMaxDrainReasonBytes);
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
  } else if (!instance.connected || instance.silent) {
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
  } else if (instance.impaired()) {
    report = {StatusReport::kSetAside,
              DescribeImpairment(instance) + ".",
              {},
              {RemedyOfImpairment(instance) + "."}};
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
                    since(instance.drain_abandoned_at), " ago.",
                    instance.abandoned_drain_blockers.empty() ? "" : " At that time: ",
                    instance.abandoned_drain_blockers);
  }
  if (!instance.connected || instance.silent) {
    report.blockers.emplace_back(instance.lost() ? "Its agent has been declared lost."
                                 : instance.connected
                                     ? "Its agent is connected, but has gone silent."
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
