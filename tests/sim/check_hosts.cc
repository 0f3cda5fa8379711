#include <algorithm>
#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "model/job_state.h"
#include "model/stop_cause.h"
#include "scheduler/placement/provider_split.h"
#include "tests/sim/checks.h"
#include "tests/support/requests.h"

namespace berth::sim {
namespace {

// Takes a task's resources out of what its host has in use.
void GiveBack(const Task& task, HostCapacity& host) {
  host.cpu += task.task_template->reservation.resources.cpu();
  host.memory += task.task_template->reservation.resources.memory_mib();
  for (const GpuGrant& grant : task.placement->gpus) {
    if (host.gpus.contains(grant.gpu_id)) host.gpus[grant.gpu_id] += grant.milli;
  }
}

TaskId TaskIn(const std::string& arn) { return TaskId::Parse(IdIn(arn)).value_or(TaskId()); }

// Returns whether a multi-node job had to fail because of a node other than the one that did not
// start: a user stopped it, or it may have run and the job has only one attempt.
bool FailedForAnotherNode(Call& call, const v1::JobDetail& job, Fleet& fleet) {
  for (int node = 0; node < job.node_properties().num_nodes(); ++node) {
    const v1::JobDetail detail = DescribeJob(call, absl::StrCat(job.job_id(), "#", node));
    const auto executions = fleet.ExecutionsOf(TaskIn(detail.container().task_arn()));
    if (std::ranges::any_of(executions, &Execution::may_be_stopped)) return true;
    const bool may_have_run =
        executions.empty() || executions[0]->started() || executions[0]->out_of_reach;
    if (may_have_run && job.retry_strategy().attempts() == 1) return true;
  }
  return false;
}

// A host that has become another instance has lost the task's record, or never had it. Nothing can
// then show that the task did not run, on a sound host as on a broken one.
bool IsOfFormerInstance(const Execution& execution) {
  return execution.instance != execution.host->instance();
}

// The same holds after a restore, for a host whose ledger does not go back to the task.
bool MayBeForgotten(const v1::JobDetail& job, Fleet& fleet) {
  const auto executions =
      fleet.ExecutionsOf(TaskIn(job.attempts().rbegin()->container().task_arn()));
  return job.status_reason() == StopCause(StopCause::kOutcomeUnknown).Text() &&
         std::ranges::any_of(executions, &Host::may_drop_outcomes, &Execution::host);
}

// A hung engine may have carried out a start that it has not answered, or may yet do so. To run the
// job elsewhere would break check 6.
bool MayBeStarting(const Execution* execution) {
  return execution->host->IsHungWithContainerOf(execution->task);
}

}  // namespace

void HostCheck::OnCommit(const State& state, absl::Time now) {
  for (const auto& [id, instance] : state.instances()) {
    if (instance->impaired()) CheckImpairment(*instance);
    if (!instance->set_aside && set_aside_.erase(id) > 0)
      context_.Cover(CoveragePoint::kBackInService);
  }
  FollowJobTasks(state, now);
}

void HostCheck::CheckImpairment(const Instance& instance) {
  const bool was_hung = std::ranges::any_of(sim_.fleet.all(), [&](const Host& host) {
    return host.HasBeen(instance.id) && host.was_hung();
  });
  if (instance.set_aside && set_aside_.insert(instance.id).second)
    context_.Cover(CoveragePoint::kSetAside);
  if (!instance.engine_problem.empty()) context_.Cover(CoveragePoint::kEngineProblem);
  if (!sim_.fleet.AlwaysSound(instance.id) && (was_hung || instance.engine_problem.empty())) return;
  context_.Fail(Invariant::kHosts, instance.host_id, " is sound, and was set aside: ",
                instance.set_aside ? instance.set_aside->reason() : instance.engine_problem);
}

void HostCheck::FollowJobTasks(const State& state, absl::Time now) {
  for (const auto& [id, task] : state.tasks()) {
    const JobElement* element = task->placed_at == now ? state.jobs().FindElement(id) : nullptr;
    if (element == nullptr) continue;
    int nodes = 0;
    for (const store::v1::JobPart& part : element->job->needs->record.parts())
      nodes += part.count();
    job_tasks_[id] = {RequirementsOf(task->task_template->record), nodes};
  }
  std::erase_if(job_tasks_, [&](const auto& entry) {
    const auto& [id, task] = entry;
    if (state.FindTask(id) != nullptr) return false;
    for (const Execution* execution : sim_.fleet.ExecutionsOf(id)) {
      if (!execution->started() && !execution->given_up() && !execution->host->always_sound() &&
          !IsOfFormerInstance(*execution) &&
          SoundHostsFor(state, task.needs, /*after_finite_work=*/true) >= task.nodes) {
        misplaced_.insert(id);
      }
    }
    return true;
  });
}

int HostCheck::SoundHostsFor(const State& state, const Requirements& needs,
                             bool after_finite_work) {
  const PlacementOracle oracle(state, needs);
  int hosts = 0;
  for (Host* host : sim_.fleet.Present()) {
    const auto found = oracle.hosts().find(host->instance().ToString());
    if (found == oracle.hosts().end() || !host->always_sound() || host->history.condemned() ||
        !host->history.InTouchSince(context_.elapsed())) {
      continue;
    }
    HostCapacity room = found->second;
    for (const auto& [id, container] : host->Running()) {
      const Task* task = state.FindTask(id);
      if (after_finite_work && container.finite && task != nullptr && task->placement)
        GiveBack(*task, room);
    }
    // The nodes of jobs keep off each other's hosts, and all of them end.
    if (after_finite_work) room.group = 0;
    hosts += oracle.Failures(room).empty() ? 1 : 0;
  }
  return hosts;
}

std::string HostCheck::HeldUpService(const State& state, const Service& service) {
  int32_t present = 0;
  ProviderCounts by_provider;
  for (const auto& [id, task] : state.tasks()) {
    if (task->task_template->record.service() != service.name()) continue;
    // AuditWaits checks that a task waits only for room that is taken or reserved.
    if (!task->waiting() && std::ranges::none_of(sim_.fleet.ExecutionsOf(id), &Execution::started))
      continue;
    ++present;
    ++by_provider[task->task_template->record.capacity_provider()];
  }
  const int32_t desired = service.record.document().desired_count();
  Requirements needs = RequirementsOf(service.task_template->record);
  // The weights decide which provider the missing replica must run on.
  if (IsSplit(*service.task_template))
    needs.provider = NextProvider(*service.task_template, by_provider);
  if (present >= desired || SoundHostsFor(state, needs, /*after_finite_work=*/false) == 0)
    return "";
  return absl::StrCat("service ", service.name(), " runs ", present, " of ", desired);
}

std::string HostCheck::HeldUpWork(const State& state) {
  for (const auto& [id, task] : job_tasks_) {
    const auto executions = sim_.fleet.ExecutionsOf(id);
    if (std::ranges::any_of(executions, &Execution::started) ||
        SoundHostsFor(state, task.needs, /*after_finite_work=*/false) == 0) {
      continue;
    }
    if (std::ranges::none_of(executions, MayBeStarting))
      return absl::StrCat("the job of task ", id.Short(), " does not start");
    context_.Cover(CoveragePoint::kStartAwaitsEngine);
  }
  for (const auto& [name, service] : state.FindCluster("default")->services) {
    if (!service->active() || service->daemon()) continue;
    if (std::string what = HeldUpService(state, *service); !what.empty()) return what;
  }
  return "";
}

void HostCheck::AuditJobs(Call& call) {
  if (misplaced_.empty()) return;
  const auto was_misplaced = [&](const v1::AttemptDetail& attempt) {
    return misplaced_.contains(TaskIn(attempt.container().task_arn()));
  };
  for (const std::string& id : sim_.workload.JobsAndChildren()) {
    const v1::JobDetail job = DescribeJob(call, id);
    if (std::ranges::none_of(job.attempts(), was_misplaced) || sim_.workload.WasEnded(id)) continue;
    if (!sim_.fleet.ExecutionsOf(id).empty()) context_.Cover(CoveragePoint::kRanBesideBrokenHost);
    if (job.status() != "FAILED" || !was_misplaced(*job.attempts().rbegin())) continue;
    // A restore can lose the record of a later attempt, which a host did start.
    const bool ran_later = std::ranges::any_of(
        sim_.fleet.ExecutionsOf(id),
        [&](const Execution* run) { return run->attempt > job.attempts_size(); });
    if (ran_later || MayBeForgotten(job, sim_.fleet) ||
        FailedForAnotherNode(call, job, sim_.fleet)) {
      continue;
    }
    // It can also lose the outcome of a dependency, and then no host may run the job.
    if (absl::StartsWith(job.status_reason(), "Dependent Job failed")) continue;
    context_.Fail(
        Invariant::kHosts, "job ", id,
        " failed on a broken host, though a sound one could run it: ", job.status_reason());
  }
}

}  // namespace berth::sim
