#include "server/modules/recovery/adoption.h"

#include <algorithm>

#include "base/log.h"
#include "model/restore.h"
#include "scheduler/jobs/attempt_controller.h"
#include "scheduler/jobs/job_templates.h"
#include "server/modules/agents/reports.h"

namespace berth::recovery {
namespace {

// Applies the status of an adopted task. Its timeout and its timeline count from when its host took
// it, and not from now.
void ApplyAdoptedStatus(Transaction& transaction, const Task& task,
                        const agent::v1::TaskStatus& status) {
  const absl::Time earliest =
      absl::FromUnixMicros(transaction.state().meta().restore().backup_at() + 1);
  const absl::Time placed_at = std::min(
      std::max(absl::FromUnixMicros(status.pull_started_at()), earliest), transaction.now());
  transaction.UpdateTask(task, [&](Task& adopted) {
    adopted.placed_at = placed_at;
    adopted.created_at = std::min(adopted.created_at, placed_at);
  });
  agents::ApplyTaskStatus(transaction, task, status);
}

bool IsWaiting(JobStatus status) { return !IsPlaced(status) && !HasEnded(status); }

bool Serves(const ComputeEnvironment& environment, const JobQueue& queue) {
  return std::ranges::count(queue.document().compute_environment_order(),
                            environment.document().compute_environment_name(),
                            &v1::ComputeEnvironmentOrder::compute_environment) > 0;
}

}  // namespace

void AdoptTask(Transaction& transaction, const Task& task, Placement placement,
               const agent::v1::TaskStatus& status) {
  Log(LogLevel::kInfo, "a waiting task was found on a host",
      {{"task", task.id.ToString()}, {"host", placement.host->host_id}});
  transaction.PlaceTask(task, std::move(placement));
  ApplyAdoptedStatus(transaction, task, status);
}

void JobAdoption::NoteFoundTask(TaskId id, const agent::v1::HeldTask& held,
                                const Instance& instance) {
  const std::optional<JobAttemptRef> mark = JobAttemptOf(held);
  const Job* job = mark ? state_.jobs().FindJob(mark->job.id) : nullptr;
  if (job == nullptr || job->ended() || mark->job.child.value_or(0) >= job->size()) return;
  if (absl::ToUnixMicros(job->created_at) > state_.meta().restore().backup_at()) return;
  const ComputeEnvironment* environment = state_.jobs().EnvironmentOf(instance.cluster);
  if (environment == nullptr || !Serves(*environment, state_.jobs().QueueOf(*job))) return;
  found_tasks_[id] = {*mark, PlacementOf(held, instance), held.status()};
}

void JobAdoption::Update(TaskId id, const Instance& instance, const agent::v1::TaskStatus& status) {
  const auto found = found_tasks_.find(id);
  if (found == found_tasks_.end() || found->second.placement.instance != instance.id) return;
  found->second.status = status;
}

void JobAdoption::AdoptAll() {
  absl::btree_map<std::pair<JobId, int32_t>, absl::btree_map<int32_t, Nodes>> elements;
  for (const auto& [id, found] : found_tasks_) {
    const auto& [ref, attempt] = found.mark;
    elements[{ref.id, ref.child.value_or(0)}][attempt][ref.node.value_or(0)] = id;
  }
  for (const auto& [element, attempts] : elements) {
    const auto [id, index] = element;
    const Job* job = state_.jobs().FindJob(id);
    if (job == nullptr || !IsWaiting(job->StatusOf(index))) continue;
    const JobRun* run = state_.jobs().FindRun(*job, index);
    const auto& [latest, nodes] = *attempts.rbegin();
    if (latest <= (run != nullptr ? run->attempts_size() : 0) || Adopt(*job, index, nodes))
      continue;
    transaction_.jobs().End(*job, index, JobRun::CAUSE_TASKS_MISSING,
                            "It began after the backup that the store was restored from, and not "
                            "all of its tasks were found. Those that still run are left alone");
  }
  found_tasks_.clear();
}

bool JobAdoption::Adopt(const Job& job, int32_t index, const Nodes& nodes) {
  std::vector<TaskId> ids;
  std::vector<Placement> placements;
  const ComputeEnvironment* environment = nullptr;
  for (const auto& [node, id] : nodes) {
    const Placement& placement = found_tasks_.at(id).placement;
    const Instance* instance = state_.FindInstance(placement.instance);
    if (node != std::ssize(ids) || instance == nullptr || !instance->active) return false;
    if (ids.empty()) environment = state_.jobs().EnvironmentOf(instance->cluster);
    if (environment == nullptr || environment->cluster() != instance->cluster) return false;
    ids.push_back(id);
    placements.push_back(placement);
  }
  const AttemptTemplates templates(state_, job, index, *environment, 1, placements);
  if (JobSpec::Of(state_.jobs(), job).Nodes().num_nodes() != std::ssize(ids)) return false;
  std::vector<Placement> seated(placements.size());
  for (int32_t node = 0; node < std::ssize(ids); ++node) {
    if (!IsValidPlacementFor(placements[node], *templates.TemplateOf(node))) return false;
    seated[templates.PlacementIndexOf(node)] = placements[node];
  }

  Log(LogLevel::kInfo, "a waiting job was found on a host", {{"job", job.RefTo(index).ToString()}});
  attempts_.Adopt(job, index, *environment, std::move(seated), ids);
  for (const TaskId id : ids) {
    const Task& task = *state_.FindTask(id);
    const Instance& instance = *state_.FindInstance(task.placement->instance);
    const auto unknown = instance.unknown_tasks.find(id);
    const bool stop = unknown != instance.unknown_tasks.end() && unknown->second.stop();
    transaction_.UpdateInstance(instance, [&](Instance& host) { host.unknown_tasks.erase(id); });
    if (stop) transaction_.StopTask(task, StopCause::ByUser(""));
    ApplyAdoptedStatus(transaction_, task, found_tasks_.at(id).status);
  }
  return true;
}

void FailJobsOfUnknownOutcome(Transaction& transaction) {
  const JobState& jobs = transaction.state().jobs();
  for (const auto& [id, job] : jobs.jobs()) {
    for (int32_t index = 0; index < job->size(); ++index) {
      if (!IsWaiting(job->StatusOf(index))) continue;
      const JobRun* run = jobs.FindRun(*job, index);
      if (run == nullptr || run->attempts().empty()) continue;
      const store::v1::JobAttempt& last = *run->attempts().rbegin();
      if (last.cause() != store::v1::JobAttempt::CAUSE_OUTCOME_UNKNOWN) continue;
      transaction.jobs().End(*job, index, JobRun::CAUSE_ATTEMPT, last.reason());
    }
  }
}

}  // namespace berth::recovery
