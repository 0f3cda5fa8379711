#include "model/job_transaction.h"

#include <absl/hash/hash.h>

#include <algorithm>
#include <limits>

#include "base/check.h"
#include "model/job_event.h"
#include "model/job_labels.h"
#include "model/job_tables.h"

namespace berth {
namespace {

constexpr int32_t kChunk = JobState::kOutcomesPerRecord;

std::string ElementKey(const Job& job, int32_t index) {
  return BigEndian(job.ordinal) + BigEndian(index);
}

store::v1::JobOutcomes OutcomesOf(const Job& job, int32_t first) {
  store::v1::JobOutcomes record;
  record.set_job(job.id.ToBytes());
  record.set_first(first);
  record.set_statuses(job.statuses.substr(first, kChunk));
  for (char& status : *record.mutable_statuses()) {
    if (!HasEnded(static_cast<JobStatus>(status))) status = 0;
  }
  return record;
}

}  // namespace

void JobTransaction::PutEnvironment(ComputeEnvironment record) {
  const std::string name = record.document().compute_environment_name();
  transaction_.Put(kEnvironmentTable, record);
  jobs_.environments_[name] = std::move(record);
  transaction_.changes().job_setup.Emit();
}

void JobTransaction::EraseEnvironment(const ComputeEnvironment& environment) {
  const std::string name = environment.document().compute_environment_name();
  transaction_.Erase(kEnvironmentTable, environment);
  jobs_.environments_.erase(name);
  transaction_.changes().job_setup.Emit();
}

void JobTransaction::PutPolicy(SchedulingPolicy record) {
  const std::string name = record.document().name();
  transaction_.Put(kSchedulingPolicyTable, record);
  const SchedulingPolicy& stored = jobs_.policies_[name] = std::move(record);
  for (auto& [queue_name, queue] : jobs_.queues_) {
    if (queue.document().scheduling_policy_arn() != name) continue;
    queue.policy = &stored.document().fairshare_policy();
  }
  transaction_.changes().job_setup.Emit();
}

void JobTransaction::ErasePolicy(const SchedulingPolicy& policy) {
  const std::string name = policy.document().name();
  transaction_.Erase(kSchedulingPolicyTable, policy);
  jobs_.policies_.erase(name);
}

void JobTransaction::PutQueue(store::v1::JobQueue record) {
  transaction_.Put(kJobQueueTable, record);
  BERTH_CHECK(jobs_.LoadQueue(std::move(record)).ok());
  transaction_.changes().job_setup.Emit();
}

void JobTransaction::EraseQueue(const JobQueue& queue) {
  while (!queue.shares.empty()) EraseShare(queue.shares.begin()->second);
  const std::string name = queue.name();
  transaction_.Erase(kJobQueueTable, queue.record);
  jobs_.queues_.erase(name);
  transaction_.changes().job_setup.Emit();
}

void JobTransaction::EraseShare(const Share& share) {
  BERTH_CHECK(share.load.unfinished == 0);
  const std::pair name(share.record.queue(), share.record.identifier());
  transaction_.Erase(kShareTable, share.record);
  changed_shares_.erase(name);
  jobs_.queues_.at(name.first).shares.erase(name.second);
}

void JobTransaction::PutDefinition(JobDefinition record) {
  const std::string name = record.document().job_definition_name();
  const auto revision = static_cast<size_t>(record.document().revision());
  transaction_.Put(kJobDefinitionTable, record);
  std::vector<JobDefinition>& revisions = jobs_.definitions_[name];
  revisions.resize(std::max(revisions.size(), revision));
  revisions[revision - 1] = std::move(record);
}

JobTransaction::Changes& JobTransaction::ChangesOf(const Job& job) {
  // The state hands out only const references, so that this class is the one writer.
  return changes_.try_emplace(job.ordinal, Changes{const_cast<Job*>(&job)}).first->second;
}

const Job& JobTransaction::AddJob(store::v1::Job record) {
  record.set_ordinal(transaction_.NextTaskOrdinal());
  record.set_created_at(absl::ToUnixMicros(transaction_.now()));
  const absl::StatusOr<Job*> job = jobs_.Insert(record);
  BERTH_CHECK(job.ok());
  ChangesOf(**job).record = true;
  AddJobEvent(transaction_, **job);
  transaction_.changes().job.Emit(**job);
  return **job;
}

void JobTransaction::UpdateJob(const Job& job, absl::FunctionRef<void(Job&)> change) {
  BERTH_CHECK(!job.ended());
  Changes& changes = ChangesOf(job);
  changes.record = true;
  change(*changes.job);
  transaction_.changes().job.Emit(job);
}

void JobTransaction::UpdateRun(const Job& job, int32_t index,
                               absl::FunctionRef<void(JobRun&)> change) {
  BERTH_CHECK(!HasEnded(job.StatusOf(index)));
  ChangesOf(job).runs.insert(index);
  const auto [entry, is_new] = jobs_.runs_.try_emplace({job.ordinal, index});
  JobRun& run = entry->second;
  if (is_new) {
    run.set_job(job.id.ToBytes());
    run.set_index(index);
  }
  jobs_.CountTasks(job, run, -1);
  change(run);
  jobs_.CountTasks(job, run, +1);
}

// A share's averages are brought up to date before its load changes.
void JobTransaction::UpdateShareAverages(const Job& job) {
  const JobQueue& queue = jobs_.QueueOf(job);
  if (queue.policy == nullptr) return;
  Share& share = jobs_.MutableShare(job);
  share.record = share.RecordAt(transaction_.now(), *queue.policy);
  changed_shares_.emplace(queue.name(), share.record.identifier());
}

void JobTransaction::SetStatus(const Job& job, int32_t index, JobStatus status, absl::Time since) {
  const JobStatus before = job.StatusOf(index);
  BERTH_CHECK(!HasEnded(before));
  if (status == before) return;
  if (IsPlaced(status) != IsPlaced(before)) UpdateShareAverages(job);
  const JobStatus job_before = job.status();
  jobs_.SetStatus(const_cast<Job&>(job), index, status, since);
  if (job.status() != job_before && (loaded_ || HasEnded(status))) AddJobEvent(transaction_, job);
  transaction_.changes().job_status.Emit(job, index, before);
}

void JobTransaction::End(const Job& job, int32_t index, JobRun::Cause cause,
                         absl::string_view reason) {
  bool succeeded = false;
  const absl::Time now = transaction_.now();
  UpdateRun(job, index, [&](JobRun& run) {
    BERTH_CHECK(OpenAttempt(run) == nullptr);
    const bool by_attempt = cause == JobRun::CAUSE_ATTEMPT;
    succeeded = by_attempt && run.attempts().rbegin()->succeeded();
    run.set_succeeded(succeeded);
    run.set_cause(cause);
    run.set_reason(std::string(reason));
    run.set_stopped_at(by_attempt ? run.attempts().rbegin()->stopped_at()
                                  : absl::ToUnixMicros(now));
  });
  if (job.array) ChangesOf(job).outcomes.insert(index - index % kChunk);
  SetStatus(job, index, succeeded ? JobStatus::kSucceeded : JobStatus::kFailed, now);
  if (!HasEnded(job.status())) return;
  UpdateJob(job, [&](Job& ended) { ended.stopped_at = now; });
  for (const JobDependency& dependency : std::exchange(ChangesOf(job).job->dependencies, {})) {
    if (dependency.job == nullptr) continue;
    jobs_.dependents_.erase({dependency.job->ordinal, dependency.part, job.ordinal});
    if (dependency.job->ended()) ChangesOf(*dependency.job);
  }
}

void JobTransaction::Finish() {
  for (const auto& [queue, identifier] : std::exchange(changed_shares_, {})) {
    const Share& share = jobs_.queues_.at(queue).shares.at(identifier);
    transaction_.Put(kShareTable, share.record);
  }
  for (const auto& [ordinal, changes] : std::exchange(changes_, {})) {
    FinishRuns(changes);
    FinishJob(changes);
  }
}

void JobTransaction::FinishRuns(const Changes& changes) {
  const Job& job = *changes.job;
  for (const int32_t index : changes.runs) {
    const auto entry = jobs_.runs_.find({job.ordinal, index});
    const JobRun& run = entry->second;
    const std::string key = ElementKey(job, index);
    if (run.stopped_at() == 0) {
      transaction_.Put(kJobRunTable, key, run);
      continue;
    }
    if (!run.attempts().empty() || run.released_in() != 0) transaction_.Erase(kJobRunTable, key);
    if (job.array == nullptr) continue;
    transaction_.Archive(kFinishedChildTable, ArchiveNameOf(job.id, index), run);
    jobs_.runs_.erase(entry);
  }
  if (job.ended()) return;
  for (const int32_t first : changes.outcomes) {
    transaction_.Put(kJobOutcomesTable, ElementKey(job, first), OutcomesOf(job, first));
  }
}

void JobTransaction::FinishJob(const Changes& changes) {
  Job& job = *changes.job;
  if (job.ended() && !job.archived) Archive(job);
  const auto dependent =
      jobs_.dependents_.lower_bound({job.ordinal, std::numeric_limits<int32_t>::min(), 0});
  const bool awaited =
      dependent != jobs_.dependents_.end() && std::get<0>(dependent->first) == job.ordinal;
  if (job.ended() && !awaited) {
    transaction_.Erase(kJobTable, BigEndian(job.ordinal));
    jobs_.jobs_.erase(JobId(job.id));
  } else if (changes.record) {
    transaction_.Put(kJobTable, RecordOf(job));
  }
}

void JobTransaction::Archive(Job& job) {
  job.archived = true;
  store::v1::FinishedJob finished;
  *finished.mutable_job() = RecordOf(job);
  if (job.array) {
    for (int32_t first = 0; first < job.size(); first += kChunk) {
      transaction_.Erase(kJobOutcomesTable, ElementKey(job, first));
    }
  } else {
    *finished.mutable_run() = std::move(jobs_.runs_.extract({job.ordinal, 0}).mapped());
  }
  transaction_.Archive(kFinishedJobTable, job.id.ToBytes(), finished);
  std::vector<std::string>& labels = transaction_.commit_.archived.back().labels = LabelsOf(job);
  const std::string& name = job.needs->record.queue();
  // Its queue may have been erased as it ended, and even made again.
  const auto entry = jobs_.queues_.find(name);
  if (entry != jobs_.queues_.end() && entry->second.jobs[job.status()].erase(job.ordinal) > 0) {
    JobQueue& queue = entry->second;
    for (const absl::string_view label : labels)
      queue.labelled.erase({absl::HashOf(label), job.ordinal});
    if (--queue.kinds.at(job.needs.get()) == 0) queue.kinds.erase(job.needs.get());
  }
  labels.push_back(ArchiveLabel(name, JobLabel::kStatus, NameOf(job.status())));
  labels.push_back(ArchiveLabel(name, JobLabel::kQueue, ""));
}

}  // namespace berth
