#include <algorithm>
#include <initializer_list>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/text.h"
#include "model/rollback.h"
#include "scheduler/daemons/host_plan.h"
#include "scheduler/placement/explain/wording.h"
#include "scheduler/services/health_monitor.h"
#include "scheduler/status/status_reporter.h"

namespace berth {
namespace {

using absl::StrCat;
using enum TaskCategory;

// The tasks of some categories: one of them, and how many there are.
struct TaskSample {
  TaskSample(const ServiceTasks& tasks, std::initializer_list<TaskCategory> categories,
             std::initializer_list<bool> protections = {false, true}) {
    for (const TaskCategory category : categories) {
      for (const bool is_protected : protections) {
        const ServiceTasks::Members& members =
            is_protected ? tasks.protected_tasks(category) : tasks.unprotected(category);
        if (first == nullptr && !members.empty()) first = members.begin()->second;
        count += static_cast<int32_t>(members.size());
      }
    }
  }

  std::string Names() const { return NameTasks(*first, count); }
  // Names the tasks, and says what is wrong with the first.
  std::string NamesAndProblem() const {
    if (first->ready()) return Names();
    return StrCat(Names(), count > 1 ? ". The first " : ". It ", WhyNotReady(*first));
  }

  const Task* first = nullptr;
  int32_t count = 0;
};

std::string EndReasonOf(const Deployment& deployment) {
  return StrCat(absl::StripSuffix(deployment.reason(), "."), ".");
}

std::string ServiceHeadline(const ServiceTasks& tasks) {
  const Deployment& primary = tasks.service.primary();
  const std::string name = DeploymentName(primary.id());
  if (primary.rollout() == Deployment::ROLLOUT_FAILED) {
    return StrCat("Its deployment ", name,
                  primary.stopped_by_user() ? " was stopped" : " has failed",
                  ", and starts no more tasks.");
  }
  const int32_t away = tasks.Count({kAway, kOutgoingAway}) + tasks.lost();
  const std::string tally =
      StrCat(WithCommas(tasks.Count({kHealthy})), " of ", Counted(tasks.desired(), "task"),
             " healthy", away > 0 ? StrCat(", and ", WithCommas(away), " away") : "");
  if (primary.rollout() == Deployment::ROLLOUT_COMPLETED) return StrCat("It has ", tally, ".");
  const bool rollback = primary.outcome() != Deployment::OUTCOME_IN_PROGRESS;
  return StrCat(rollback ? "It is rolling back to " : "It is rolling out ", name, ", with ", tally,
                ".");
}

void AddFailureBlocker(const ServiceTasks& tasks, absl::Time now, StatusReport& report) {
  const Deployment& primary = tasks.service.primary();
  const CrashLoopBackoff& backoff = tasks.backoff;
  const int32_t failed = primary.failed_tasks() - primary.earlier_failures();
  if (tasks.crash_looping())
    report.obstacles.push_back({.kind = ServiceEvent::kStartImpaired, .detail = backoff.reason()});
  if (tasks.service.flapping()) {
    const absl::Time since = absl::FromUnixMicros(primary.flapping().counted_since());
    report.AddObstacle({ServiceEvent::kFlapping},
                       StrCat(Counted(primary.flapping().failures(), "task"),
                              " came up and then failed in the last ", ShortDuration(now - since),
                              ". The last was ", primary.last_failure(), "."));
    report.headline += " It is flapping.";
  }
  if (backoff.until() > now) {
    report.verdict = Verdict::kHeld;
    report.blockers.push_back(StrCat("Its tasks keep failing, so the next starts in ",
                                     ShortDuration(backoff.until() - now), ". The last was ",
                                     backoff.reason(), "."));
  } else if (primary.rollout() == Deployment::ROLLOUT_IN_PROGRESS && failed > 0 &&
             !primary.last_failure().empty()) {
    report.blockers.push_back(StrCat(WithCommas(failed), " of its tasks failed. The last was ",
                                     primary.last_failure(), "."));
  } else if (!tasks.service.flapping()) {
    return;
  }
  report.has_failures = true;
  report.remedies.emplace_back("Read that task's output with `berth logs`, and deploy a fix.");
}

void AddAwayBlockers(const ServiceTasks& tasks, StatusReport& report) {
  if (const TaskSample held(tasks, {kLostInOutage}); held.count > 0 && !tasks.service.daemon()) {
    report.verdict = Verdict::kHeld;
    report.AddObstacle({ServiceEvent::kTasksAway},
                       StrCat("Unreachable, but not replaced while most instances are disconnected "
                              "or have only just reconnected: ",
                              held.Names(), "."));
    report.remedies.emplace_back(
        "Restore the link to the hosts, or deregister those that are gone.");
  }
  if (const TaskSample away(tasks, {kAway, kOutgoingAway}); away.count > 0) {
    report.AddObstacle({ServiceEvent::kTasksAway},
                       StrCat("Away, on a host whose agent is not heard: ", away.Names(),
                              ". No task is replaced before its host is declared lost."));
  }
}

void AddProtectionBlocker(const ServiceTasks& tasks, StatusReport& report) {
  const TaskSample kept =
      tasks.staying() > tasks.desired()
          ? TaskSample(tasks, {kStarting, kAway, kHealthy}, {true})
          : TaskSample(tasks, {kOutgoingIdle, kOutgoingAway, kOutgoingFresh, kOutgoingHealthy},
                       {true});
  if (kept.count == 0) return;
  report.Block(Verdict::kHeld);
  report.AddObstacle({ServiceEvent::kBlockedByProtection, kept.count},
                     StrCat("Protected from being stopped: ", kept.Names(), "."));
  // An old task would be kept anyway until its replacement is healthy.
  if (tasks.staying() <= tasks.desired() && tasks.Count({kStarting}) > 0)
    report.obstacles.pop_back();
  report.remedies.emplace_back("Wait for the protection to end, or use `berth task unprotect`.");
}

void AddLimitsBlocker(const ServiceTasks& tasks, StatusReport& report) {
  const Service& service = tasks.service;
  const int32_t desired = tasks.desired();
  const TaskSample outgoing(tasks, {kOutgoingFresh, kOutgoingHealthy}, {false});
  if (outgoing.count == 0 || tasks.Count({kStarting, kStopping}) > 0) return;
  const int32_t unsettled = TaskSample(tasks, {kOutgoingFresh}, {true}).count;
  if (tasks.serving() - unsettled > service.MinHealthy(desired)) return;
  // Stopping old tasks would not help one that fits nowhere, or that has a machine coming.
  if (report.placement && report.placement->verdict >= Verdict::kNeverFits) return;
  const bool capped = tasks.staying() < desired && tasks.present() >= service.MaxTasks(desired);
  if (!capped && tasks.Count({kWaiting}) == 0) return;
  report.Block(Verdict::kHeld);
  report.AddObstacle(
      {ServiceEvent::kBlockedByLimits},
      StrCat("Kept running, and still using its resources: ", outgoing.Names(),
             ", since minimumHealthyPercent ", service.limits().minimum_healthy_percent(),
             " needs ", Counted(service.MinHealthy(desired), "healthy task"),
             capped ? StrCat(", and maximumPercent ", service.limits().maximum_percent(),
                             " allows no more.")
                    : "."));
  report.remedies.push_back(StrCat("Lower minimumHealthyPercent of ", service.name(),
                                   " so that an old task can stop first, or ",
                                   capped ? "raise its maximumPercent." : "add an instance."));
}

// Adds the tasks that are on their way in or out.
void AddPassingBlockers(const ServiceTasks& tasks, StatusReport& report) {
  const Service& service = tasks.service;
  if (const TaskSample unhealthy(tasks, {kUnhealthy}); unhealthy.count > 0) {
    report.has_failures = true;
    report.blockers.push_back(
        StrCat("Unhealthy, and being replaced: ", unhealthy.NamesAndProblem(), "."));
  }
  if (const TaskSample starting(tasks, {kStarting}); starting.count > 0) {
    const Task& task = *starting.first;
    const bool probed = task.probe() != agent::v1::PROBE_STATE_UNSPECIFIED;
    report.has_failures |= !ProbeFailureOf(task).empty();
    report.blockers.push_back(StrCat(
        "Not yet healthy: ", starting.NamesAndProblem(), ". A task counts as healthy once ",
        probed ? "its port answers and " : "", "its health check passes or, if it has none, after ",
        probed ? "answering" : "running", " for ", ShortDuration(service.policy.settle_time), "."));
    if (task.status == TaskStatus::kRunning && task.probe() == agent::v1::PROBE_STATE_WAITING) {
      absl::StrAppend(&report.blockers.back(), " It is replaced if it has not answered within ",
                      ShortDuration(UnhealthyFrom(task, service) - task.started_at),
                      " of its start.");
    }
  }
  if (const TaskSample stopping(tasks, {kStopping}); stopping.count > 0)
    report.blockers.push_back(StrCat("Still stopping: ", stopping.Names(), "."));
}

// Turns what should have passed into an obstacle, once nothing has happened for a while.
void NoteStall(const ServiceTasks& tasks, absl::Time now, StatusReport& report) {
  const bool settling = tasks.Count({kStarting}) > tasks.starting_unready();
  if (tasks.service.record.steady() || settling || !report.obstacles.empty() ||
      report.blockers.empty()) {
    return;
  }
  const absl::Time stalled_at = tasks.progressed_at + StatusReporter::kStallTime;
  if (now < stalled_at) {
    report.next = stalled_at;
  } else {
    report.obstacles.push_back(
        {.kind = ServiceEvent::kStalled, .detail = absl::StrJoin(report.blockers, " ")});
  }
}

void AddPrefetchBlocker(const State& state, const ServiceTasks& tasks, absl::Time now,
                        StatusReport& report) {
  std::vector<absl::string_view> hosts;
  for (const auto& [id, until] : tasks.prefetches) {
    const Instance* instance = state.FindInstance(id);
    if (until > now && instance != nullptr && instance->active) hosts.push_back(instance->host_id);
  }
  if (hosts.empty()) return;
  report.blockers.push_back(
      StrCat("On ", std::ranges::min(hosts),
             hosts.size() > 1 ? StrCat(" and ", WithCommas(std::ssize(hosts) - 1), " more") : "",
             ", its old task runs until the host has pulled the new images."));
}

void NoteBlockedDrain(const ServiceTasks& tasks, StatusReport& report) {
  const bool failed = tasks.service.primary().rollout() == Deployment::ROLLOUT_FAILED;
  // A service that flaps still moves its tasks.
  const bool blocked = std::ranges::any_of(report.obstacles, [](const ServiceEvent& obstacle) {
    return obstacle.kind != ServiceEvent::kFlapping;
  });
  if (tasks.on_draining_instances().empty() || !(failed || blocked)) return;
  report.obstacles.push_back(
      {.kind = ServiceEvent::kBlocksDrain,
       .place = tasks.on_draining_instances().begin()->second->placement->host->host_id,
       .detail = StrCat(failed ? report.headline + " " : "", absl::StrJoin(report.blockers, " "))});
}

}  // namespace

StatusReport StatusReporter::OnService(const Service& service) {
  const ServiceTasks& tasks = tracker_.Of(service);
  if (!service.active()) {
    return {StatusReport::kDeleted,
            StrCat("It was deleted, and has ", Counted(tasks.present(), "task"), " left.")};
  }
  StatusReport report{StatusReport::kInProgress, ServiceHeadline(tasks)};
  if (service.primary().rollout() == Deployment::ROLLOUT_FAILED) {
    report.verdict = StatusReport::kFailed;
    report.blockers = {EndReasonOf(service.primary())};
    report.remedies = {PreviousGoodDeployment(service) == nullptr
                           ? "Deploy a revision that works."
                           : "Deploy a revision that works, or use `berth service rollback`."};
    NoteBlockedDrain(tasks, report);
    return report;
  }
  if (service.record.steady() && tasks.hosts_excused.empty())
    return {StatusReport::kSteady, report.headline};
  if (service.daemon()) {
    AddDaemonBlockers(tasks, report);
  } else {
    AddPlacementBlocker(tasks, report);
  }
  AddFailureBlocker(tasks, now_, report);
  AddAwayBlockers(tasks, report);
  if (!service.daemon()) {
    AddProtectionBlocker(tasks, report);
    AddLimitsBlocker(tasks, report);
  }
  AddPrefetchBlocker(state_, tasks, now_, report);
  AddPassingBlockers(tasks, report);
  NoteStall(tasks, now_, report);
  NoteBlockedDrain(tasks, report);
  if (service.flapping()) report.verdict = StatusReport::kFlapping;
  return report;
}

void StatusReporter::AddPlacementBlocker(const ServiceTasks& tasks, StatusReport& report) {
  const TaskSample waiting(tasks, {kWaiting});
  if (waiting.count == 0) return;
  const Diagnosis& why =
      report.placement.emplace(scan_ == Scan::kOwn ? placers_.Explain(*waiting.first)
                                                   : placers_.ExplainQueue(*waiting.first));
  const std::string summary = SummaryOf(why);
  std::string blocker = StrCat("Without a place: ", waiting.Names(), ". ", summary);
  if (why.verdict == Verdict::kFits) return report.blockers.push_back(std::move(blocker));
  report.verdict = why.verdict;
  report.AddObstacle(
      {.kind = why.verdict == Verdict::kCapacityComing ? ServiceEvent::kWaitingForCapacity
                                                       : ServiceEvent::kPlacementFailure,
       .detail = summary},
      std::move(blocker));
  if (why.verdict == Verdict::kNeverFits && why.groups.empty()) {
    report.remedies.emplace_back(
        "Deploy a revision that fits, or add an instance that can hold this one.");
  }
}

void StatusReporter::AddDaemonBlockers(const ServiceTasks& tasks, StatusReport& report) {
  const Cluster& cluster = *state_.FindCluster(tasks.service.cluster());
  std::vector<uint32_t> named;
  for (const auto* hosts : {&tasks.hosts_blocked, &tasks.hosts_excused}) {
    for (auto host = hosts->begin(); host != hosts->end() && named.size() < kMaxNamed; ++host)
      named.push_back(*host);
  }
  for (const uint32_t ordinal : named) {
    const Instance& instance = *cluster.instances.at(ordinal);
    const HostPlan plan = PlanHost(state_, instance, tracker_, placers_, now_);
    const DaemonPlan& daemon = *plan.Of(tasks.service);
    if (daemon.blocker.empty() || daemon.starting) continue;
    report.Block(daemon.verdict);
    report.has_failures |= daemon.backs_off;
    report.blockers.push_back(StrCat("On ", instance.host_id, ", ", daemon.blocker, "."));
    if (daemon.verdict != Verdict::kHeld && !daemon.too_small) {
      report.obstacles.push_back({.kind = ServiceEvent::kDaemonPlacementFailure,
                                  .place = instance.host_id,
                                  .detail = daemon.blocker});
    } else if (daemon.awaits_health && tasks.Count({kStarting, kStopping}) == 0) {
      report.obstacles.push_back(
          {.kind = ServiceEvent::kBlockedByLimits, .detail = report.blockers.back()});
    } else if (daemon.backs_off && tasks.host_backoffs.at(ordinal).impaired()) {
      report.obstacles.push_back({.kind = ServiceEvent::kStartImpaired,
                                  .detail = tasks.host_backoffs.at(ordinal).reason()});
    }
    if (daemon.verdict == Verdict::kFull) AddMovingReplicas(instance, report);
  }
  const size_t more = tasks.hosts_blocked.size() + tasks.hosts_excused.size() - named.size();
  if (more > 0) {
    report.blockers.push_back(StrCat("It also lacks a healthy copy on ",
                                     Counted(static_cast<int64_t>(more), "more instance"), "."));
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
          StrCat(deployment.stopped_by_user() ? "It was stopped" : "It failed",
                 deployment.rolled_back_to() != 0 ? ", and was rolled back. " : ". ", now_at),
          {EndReasonOf(deployment)},
          {"Deploy a revision that works."}};
}

}  // namespace berth
