#include "model/held_work.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "model/job_state.h"

namespace berth {
namespace {

using store::v1::Recovery;

bool Holds(const State& state, const Cluster& cluster, uint64_t ordinal, uint64_t released_in) {
  return ordinal <= cluster.record.recovery().held_through() &&
         released_in != state.meta().restore().epoch();
}

bool IsReleased(const State& state, const Job& job, int32_t index) {
  const JobRun* run = state.jobs().FindRun(job, index);
  return run != nullptr && run->released_in() == state.meta().restore().epoch();
}

int64_t MissingHosts(const Recovery& recovery) {
  return static_cast<int64_t>(recovery.joined_since() - recovery.rejoined());
}

bool LaunchesMachines(const State& state, const Cluster& cluster) {
  return std::ranges::any_of(cluster.record.capacity_providers(), [&](const std::string& name) {
    const Provider* provider = state.FindProvider(name);
    return provider != nullptr && provider->managed_scaling();
  });
}

std::string WordsForGap(const Recovery& recovery) {
  const std::string& host = recovery.gap_host();
  switch (recovery.gap()) {
    case Recovery::GAP_NO_LEDGER:
      return absl::StrCat("the agent of host ", host, " keeps no ledger of what it ran");
    case Recovery::GAP_SHORT_LEDGER:
      return absl::StrCat("the ledger of host ", host, " does not reach back to the backup");
    default:
      return absl::StrCat("host ", host, " went away without saying what it ran");
  }
}

void AddHeldJobs(const State& state, const Cluster& cluster, HeldWork& held) {
  for (const auto& [name, queue] : state.jobs().queues()) {
    for (const auto& [ordinal, job] : queue.jobs[JobStatus::kPending]) {
      if (ordinal > cluster.record.recovery().held_through()) break;
      const int32_t count = ClusterHolding(state, *job) == &cluster ? CountHeld(state, *job) : 0;
      held.jobs += count;
      if (count > 0 && held.ids.size() < HeldWork::kMaxIds) {
        held.ids.push_back(JobRef{job->id}.ToString());
      }
    }
  }
}

}  // namespace

bool IsHeld(const State& state, const Task& task) {
  return task.ordinal <= state.meta().restore().last_task_ordinal() && task.waiting() &&
         task.wanted() &&
         Holds(state, *state.FindCluster(task.cluster()), task.ordinal, task.released_in);
}

const Cluster* ClusterHolding(const State& state, const Job& job) {
  if (job.ordinal > state.meta().restore().last_task_ordinal() || job.ended()) return nullptr;
  const JobState& jobs = state.jobs();
  for (const auto& entry : jobs.QueueOf(job).document().compute_environment_order()) {
    const Cluster* cluster =
        state.FindCluster(jobs.FindEnvironment(entry.compute_environment())->cluster());
    if (Holds(state, *cluster, job.ordinal, job.released_in)) return cluster;
  }
  return nullptr;
}

bool HasUnknownOutcome(const State& state, const Job& job, int32_t index) {
  if (!state.meta().has_restore()) return false;
  const JobRun* run = state.jobs().FindRun(job, index);
  return run != nullptr && !run->attempts().empty() &&
         run->attempts().rbegin()->cause() == store::v1::JobAttempt::CAUSE_OUTCOME_UNKNOWN;
}

bool IsHeld(const State& state, const Job& job, int32_t index) {
  return HasUnknownOutcome(state, job, index) ||
         (ClusterHolding(state, job) != nullptr && !IsReleased(state, job, index));
}

// A host that has come and gone leaves no trace but the count that other hosts were told.
bool HasUnaccountedHistory(const Cluster& cluster) {
  const Recovery& recovery = cluster.record.recovery();
  return recovery.gap() != Recovery::GAP_UNSPECIFIED || MissingHosts(recovery) > 0 ||
         !recovery.has_witness();
}

std::string DoubtAbout(const State& state, const Cluster& cluster) {
  const Recovery& recovery = cluster.record.recovery();
  if (recovery.gap() != Recovery::GAP_UNSPECIFIED) return WordsForGap(recovery);
  if (const int32_t awaited = cluster.totals.unaccounted_instances; awaited > 0) {
    return absl::StrCat("there is no report yet from ", Counted(awaited, "host"));
  }
  if (const int64_t missing = MissingHosts(recovery); missing > 0) {
    return absl::StrCat("there is no report yet from ", Counted(missing, "host"),
                        " that joined after the backup");
  }
  if (!recovery.has_witness()) {
    return LaunchesMachines(state, cluster)
               ? "a machine may have been launched and terminated since the backup"
               : "no host has come back that could say whether others joined after the backup";
  }
  return recovery.held_through() == recovery.held_before()
             ? "it was already held in the backup, after an earlier restore"
             : "the hosts' reports are still being collected";
}

std::string HeldReason(const State& state, const Cluster& cluster) {
  return absl::StrCat("It is held after a restore, because it may have run already: ",
                      DoubtAbout(state, cluster), ".");
}

int32_t CountHeld(const State& state, const Job& job) {
  if (ClusterHolding(state, job) == nullptr) return 0;
  int32_t count = job.Count(JobStatus::kPending);
  for (auto [entry, end] = state.jobs().RunsOf(job); entry != end; ++entry) {
    const JobRun& run = entry->second;
    count -= int32_t{job.StatusOf(run.index()) == JobStatus::kPending &&
                     run.released_in() == state.meta().restore().epoch()};
  }
  return count;
}

HeldWork HeldWorkOf(const State& state, const Cluster& cluster) {
  HeldWork held;
  const uint64_t held_through = cluster.record.recovery().held_through();
  if (held_through == 0) return held;
  AddHeldJobs(state, cluster, held);
  for (const auto& [ordinal, task] : cluster.wanted_tasks) {
    if (ordinal > held_through) break;
    // A service replaces its own held tasks.
    if (task->task_template->in_service() || !IsHeld(state, *task)) continue;
    if (static_cast<size_t>(++held.tasks) <= HeldWork::kMaxIds) {
      held.ids.push_back(task->id.ToString());
    }
  }
  return held;
}

}  // namespace berth
