#include "absl/strings/match.h"
#include "berth/v1/job.pb.h"
#include "tests/sim/checks.h"
#include "tests/support/audit.h"
#include "tests/support/requests.h"

namespace berth::sim {
namespace {

const std::string& ServiceOf(const Task& task) { return task.task_template->record.service(); }

bool IsForced(const Task& task) { return task.stop_cause.kind == StopCause::kDrainForced; }

// Berth starts no second copy beside one that it has no record of, and cannot see its health.
bool HasUnknownCopy(const Instance& instance, const std::string& daemon) {
  return std::ranges::any_of(instance.unknown_tasks, [&](const auto& entry) {
    return entry.second.family() == daemon && !entry.second.stop();
  });
}

// Returns whether a restore has lost an attempt of the job. A host knows the job only of a task
// that has started.
bool WasAdopted(Fleet& fleet, const std::string& id, const v1::JobDetail& job) {
  return std::ranges::any_of(fleet.ExecutionsOf(id), &Execution::forgotten) ||
         std::ranges::any_of(job.attempts(), [&](const v1::AttemptDetail& attempt) {
           const TaskId task =
               TaskId::Parse(IdIn(attempt.container().task_arn())).value_or(TaskId());
           return std::ranges::any_of(fleet.ExecutionsOf(task), &Execution::forgotten);
         });
}

}  // namespace

bool Matches(const ServiceSpec& daemon, const Instance& instance) {
  return daemon.rack.empty() || instance.agent_attributes.at("rack") == daemon.rack;
}

const ServiceSpec& OrderCheck::SpecOf(const std::string& service) const {
  return sim_.workload.service_specs().at(service);
}

// Returns whether the task was ready before the decisions of the current turn.
bool OrderCheck::WasReady(const Task& task) const {
  const bool was_wanted =
      task.wanted() ||
      (task.stopping_at == now_ && task.stop_cause.code() == StopCode::kServiceSchedulerInitiated);
  return was_wanted && task.status == TaskStatus::kRunning && !task.unreachable() &&
         (task.probe() == agent::v1::PROBE_STATE_UNSPECIFIED ||
          task.probe() == agent::v1::PROBE_STATE_ANSWERING) &&
         (!task.has_health_check() || task.health() == agent::v1::HEALTH_HEALTHY);
}

bool OrderCheck::HasReadyCopy(const Instance& instance, const std::string& daemon) const {
  return std::ranges::any_of(instance.tasks, [&](const auto& entry) {
    return ServiceOf(*entry.second) == daemon && WasReady(*entry.second);
  });
}

void OrderCheck::OnCommit(const State& state, absl::Time now, bool first) {
  now_ = now;

  const Cluster& cluster = *state.FindCluster("default");
  for (const auto& [id, instance] : state.instances()) {
    // A crash may have undone the commits that this check saw earlier.
    if (first && !instance->gated) open_.insert(id);
    WatchGate(cluster, *instance);
    for (const auto& [ordinal, task] : instance->tasks) {
      if (task->placed_at == now) CheckStart(cluster, *instance, *task);
      if (task->stopping_at == now &&
          task->stop_cause.code() == StopCode::kServiceSchedulerInitiated)
        CheckStop(cluster, *instance, *task);
    }
  }
}

void OrderCheck::WatchGate(const Cluster& cluster, const Instance& instance) {
  if (instance.drain) {
    open_.erase(instance.id);
    return;
  }
  if (open_.contains(instance.id)) return;
  for (const auto& [name, daemon] : cluster.daemons) {
    if (SpecOf(name).gate && Matches(SpecOf(name), instance) && !HasReadyCopy(instance, name) &&
        !HasUnknownCopy(instance, name) &&
        daemon->record.created_at() != absl::ToUnixMicros(now_)) {
      return;
    }
  }
  open_.insert(instance.id);
}

void OrderCheck::CheckStart(const Cluster& cluster, const Instance& instance, const Task& task) {
  // A task that is adopted after a restore was placed by the lost server.
  if (std::ranges::any_of(sim_.fleet.ExecutionsOf(task.id), &Execution::started)) return;
  if (!task.task_template->daemon()) {
    // The drain may have begun later in the same turn.
    const bool was_open =
        instance.drain ? instance.drain->started_at == now_ : open_.contains(instance.id);
    if (was_open) return;
    return context_.Fail(Invariant::kOrder, "task ", task.id.Short(), " was placed on ",
                         instance.host_id,
                         instance.drain ? " as it drains" : " before its daemons");
  }
  const auto earlier = cluster.daemons.find(SpecOf(ServiceOf(task)).after);
  if (earlier == cluster.daemons.end() ||
      (instance.drain &&
       absl::FromUnixMicros(earlier->second->record.created_at()) > instance.drain->started_at)) {
    return;
  }
  context_.Cover(CoveragePoint::kDaemonStartedInTurn);
  if (HasReadyCopy(instance, earlier->first)) return;
  context_.Fail(Invariant::kOrder, "daemon ", ServiceOf(task), " was placed on ", instance.host_id,
                " before ", earlier->first, " was up");
}

void OrderCheck::CheckStop(const Cluster& cluster, const Instance& instance, const Task& task) {
  if (IsForced(task) && !task.task_template->daemon()) {
    if (instance.drain && instance.drain->force && instance.drain->deadline <= now_) return;
    return context_.Fail(Invariant::kOrder, "task ", task.id.Short(), " was forced out of ",
                         instance.host_id, " before a deadline");
  }
  if (!task.task_template->in_service())
    return context_.Fail(Invariant::kOrder, "Berth stopped the standalone task ", task.id.Short());
  const Service& service = *cluster.FindService(ServiceOf(task));
  if (task.stop_cause.kind == StopCause::kNotAnswering) return CheckDoesNotAnswer(task);
  if (!service.active() || task.health() == agent::v1::HEALTH_UNHEALTHY) return;
  if (task.protected_until > now_ && !task.unreachable())
    context_.Fail(Invariant::kOrder, "Berth stopped the protected task ", task.id.Short());
  if (service.daemon() && task.stop_cause.kind != StopCause::kScaling)
    return CheckDaemonStop(instance, task);
  // A task whose host is away, or has not reported since a restore, does not count as healthy.
  const bool unreported = instance.unaccounted && instance.owes_outcomes;
  if (!instance.silent && !instance.in_outage && !unreported) CheckHealth(cluster, service, task);
}

void OrderCheck::CheckDoesNotAnswer(const Task& task) {
  context_.Cover(CoveragePoint::kStoppedForNotAnswering);
  for (const Execution* execution : sim_.fleet.ExecutionsOf(task.id)) {
    if (execution->answers_from == absl::InfiniteDuration() ||
        execution->answers_until != absl::InfiniteDuration() ||
        sim_.server.prompt_since() > execution->started_at ||
        !execution->host->history.InTouchSince(execution->started_at)) {
      continue;
    }
    context_.Fail(Invariant::kOrder, "task ", task.id.Short(),
                  " answers, and was stopped as one that does not");
  }
}

void OrderCheck::CheckDaemonStop(const Instance& instance, const Task& task) {
  const std::string& name = ServiceOf(task);
  const DrainMode mode = SpecOf(name).drain;
  const auto violation = [&](const std::string& when) {
    context_.Fail(Invariant::kOrder, "daemon ", name, " was stopped on ", instance.host_id, when);
  };
  if (!instance.drain || mode == DrainMode::kKeep) return violation(", where it should stay");
  context_.Cover(CoveragePoint::kDaemonStoppedInTurn);
  for (const auto& [ordinal, other] : instance.tasks) {
    bool goes_first = mode == DrainMode::kLast;
    if (other->task_template->daemon()) {
      const ServiceSpec& spec = SpecOf(ServiceOf(*other));
      const bool deleted =
          !sim_.server.state().FindCluster("default")->daemons.contains(ServiceOf(*other));
      goes_first = !deleted && (spec.after == name || spec.drain < mode);
    } else if (other->task_template->in_service() && !other->stop_ordered()) {
      goes_first = true;
    }
    if (goes_first) violation(" before task " + other->id.Short());
  }
}

void OrderCheck::CheckHealth(const Cluster& cluster, const Service& service, const Task& stopped) {
  const ServiceSpec& spec = SpecOf(service.name());
  const auto was_healthy = [&](const Task& task, absl::Time by) {
    return WasReady(task) &&
           (task.has_health_check() ||
            std::max(task.started_at, task.probe_changed_at) + absl::Seconds(spec.settle_seconds) <=
                by);
  };
  if (!was_healthy(stopped, now_)) return;
  int healthy = 0;
  int hosts = 0;
  for (const auto& [ordinal, instance] : cluster.instances) {
    bool has_copy = false;
    const int healthy_before = healthy;
    for (const auto& [its_ordinal, task] : instance->tasks) {
      if (ServiceOf(*task) != service.name()) continue;
      // A host that joined in this turn may have joined after the stop.
      has_copy |= task->placed_at != now_;
      // A drain may have stopped this task later in the same turn.
      const bool stays = task->wanted() || IsForced(*task) ||
                         (spec.daemon && task->stop_cause.kind == StopCause::kInstanceDraining);
      healthy += stays && was_healthy(*task, now_) ? 1 : 0;
    }
    // A host that cannot start a copy counts no more than one that is lost.
    const bool out_of_order = !sim_.fleet.AlwaysSound(instance->id) && healthy == healthy_before;
    hosts += has_copy && !instance->lost() && !instance->drain && !out_of_order ? 1 : 0;
  }
  const int desired = spec.daemon ? hosts : service.record.document().desired_count();
  const int minimum = (desired * spec.min_percent + 99) / 100;
  if (minimum > 0 && healthy == minimum) context_.Cover(CoveragePoint::kStoppedAtMinimumHealth);
  if (healthy >= minimum) return;
  context_.Fail(Invariant::kOrder, "stopping task ", stopped.id.Short(), " left ", service.name(),
                " with ", healthy, " healthy of ", desired, "; it needs ", minimum);
}

v1::JobDetail DescribeJob(Call& call, const std::string& id) {
  v1::DescribeJobsRequest request;
  request.add_jobs(id);
  v1::DescribeJobsResponse response;
  Read(call, "DescribeJobs", request, response);
  return response.jobs().empty() ? v1::JobDetail() : response.jobs(0);
}

void OrderCheck::AuditJobs(Call& call) {
  const auto describe = [&](const std::string& id) {
    v1::JobDetail job = DescribeJob(call, id);
    // The lost server put such a job in order and counted its attempts. Its record is dated by when
    // it was found.
    if (WasAdopted(sim_.fleet, id, job)) {
      job.clear_depends_on();
      job.mutable_retry_strategy()->set_attempts(job.attempts_size());
      for (v1::AttemptDetail& attempt : *job.mutable_attempts()) attempt.set_started_at(INT64_MAX);
    }
    return job;
  };
  for (const std::string& id : sim_.workload.JobsAndChildren()) {
    if (const absl::Status status = CheckJobOrder(id, describe); !status.ok())
      context_.Fail(Invariant::kOrder, status.message());
  }
}

}  // namespace berth::sim
