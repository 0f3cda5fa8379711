#include "model/job_state.h"

#include <absl/hash/hash.h>

#include <algorithm>
#include <functional>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "berth/v1/job.pb.h"
#include "model/consistency.h"
#include "model/job_labels.h"
#include "model/job_tables.h"

namespace berth {
namespace {

template <typename T>
const T* FindByName(const ByName<T>& records, absl::string_view name) {
  const auto found = records.find(std::string_view(name.data(), name.size()));
  return found == records.end() ? nullptr : &found->second;
}

}  // namespace

std::vector<const v1::ComputeEnvironmentOrder*> JobQueue::EnvironmentsInOrder() const {
  const auto& given = document().compute_environment_order();
  std::vector<const v1::ComputeEnvironmentOrder*> entries(given.pointer_begin(),
                                                          given.pointer_end());
  std::ranges::stable_sort(entries, {}, &v1::ComputeEnvironmentOrder::order);
  return entries;
}

const Job* JobQueue::JobAfter(uint64_t ordinal) const {
  const Job* nearest = nullptr;
  for (const auto& index : jobs.values) {
    const auto next = index.upper_bound(ordinal);
    if (next != index.end() && (!nearest || next->first < nearest->ordinal)) nearest = next->second;
  }
  return nearest;
}

const Job* JobQueue::LabelledJobBefore(uint64_t ordinal, absl::string_view label) const {
  const size_t hash = absl::HashOf(label);
  auto next = labelled.lower_bound({hash, ordinal});
  if (next == labelled.begin() || (--next)->first != hash) return nullptr;
  return JobBefore(next->second + 1, std::nullopt);
}

const Job* JobQueue::JobBefore(uint64_t ordinal, std::optional<JobStatus> status) const {
  const Job* nearest = nullptr;
  for (const JobStatus each : kJobStatuses) {
    auto next = jobs[each].lower_bound(ordinal);
    if (each != status.value_or(each) || next == jobs[each].begin()) continue;
    --next;
    if (!nearest || next->first > nearest->ordinal) nearest = next->second;
  }
  return nearest;
}

const ComputeEnvironment* JobState::FindEnvironment(absl::string_view name) const {
  return FindByName(environments_, name);
}

const ComputeEnvironment* JobState::EnvironmentOf(absl::string_view cluster) const {
  for (const auto& [name, environment] : environments_) {
    if (environment.cluster() == cluster) return &environment;
  }
  return nullptr;
}

const SchedulingPolicy* JobState::FindPolicy(absl::string_view name) const {
  return FindByName(policies_, name);
}

const JobQueue* JobState::FindQueue(absl::string_view name) const {
  return FindByName(queues_, name);
}

const JobDefinition* JobState::FindDefinition(absl::string_view name_and_revision) const {
  const std::pair<absl::string_view, absl::string_view> parts =
      absl::StrSplit(name_and_revision, absl::MaxSplits(':', 1));
  const std::vector<JobDefinition>* revisions = FindByName(definitions_, parts.first);
  size_t revision = 0;
  if (revisions == nullptr || !absl::SimpleAtoi(parts.second, &revision)) return nullptr;
  return revision >= 1 && revision <= revisions->size() ? &(*revisions)[revision - 1] : nullptr;
}

const Job* JobState::FindJob(JobId id) const {
  const auto found = jobs_.find(id);
  return found == jobs_.end() ? nullptr : found->second.get();
}

const JobRun* JobState::FindRun(const Job& job, int32_t index) const {
  const auto found = runs_.find({job.ordinal, index});
  return found == runs_.end() ? nullptr : &found->second;
}

const store::v1::JobStop* JobState::FindStop(const Job& job, int32_t index) const {
  const JobRun* run = FindRun(job, index);
  if (run != nullptr && run->has_stop()) return &run->stop();
  return job.array && job.array->stop ? &*job.array->stop : nullptr;
}

const JobElement* JobState::FindElement(TaskId task) const {
  const auto found = elements_.find(task);
  return found == elements_.end() ? nullptr : &found->second;
}

absl::StatusOr<Job> JobState::DecodeJob(store::v1::Job& record) const {
  ASSIGN_OR_RETURN(Job job, JobFromRecord(record));
  v1::SubmitJobRequest request;
  RETURN_IF_ERROR(ParseRecord(job.request, request));
  if (FindDefinition(request.job_definition()) == nullptr) {
    return MissingRecord("job definition", request.job_definition());
  }
  job.needs = needs_.Find(record.needs());
  if (job.needs == nullptr) {
    ASSIGN_OR_RETURN(JobNeeds needs, JobNeeds::Decode(record.needs()));
    for (const store::v1::JobPart& part : needs.record.parts()) {
      ASSIGN_OR_RETURN(const auto task_template, state_.InternTaskTemplate(part.launch()));
      needs.definitions.push_back(task_template->definition);
    }
    job.needs = needs_.Add(std::move(needs));
  }
  return job;
}

template <>
absl::StatusOr<store::v1::FinishedJob> Codec<store::v1::FinishedJob>::Decode(
    const State& state, absl::string_view bytes) {
  store::v1::FinishedJob finished;
  RETURN_IF_ERROR(ParseRecord(bytes, finished));
  store::v1::FinishedJob scratch = finished;
  RETURN_IF_ERROR(DecodeFinishedJob(state, scratch).status());
  return finished;
}

template <>
absl::StatusOr<JobRun> Codec<JobRun>::Decode(const State& /*state*/, absl::string_view bytes) {
  JobRun run;
  RETURN_IF_ERROR(ParseRecord(bytes, run));
  RETURN_IF_ERROR(CheckAttempts(run));
  return run;
}

void JobState::AddTables(TableSet& tables) {
  tables.Add(kEnvironmentTable, std::bind_front(&JobState::LoadEnvironment, this));
  tables.Add(kSchedulingPolicyTable, [this](const SchedulingPolicy& record) {
    policies_[record.document().name()] = record;
  });
  tables.Add(kJobQueueTable, std::bind_front(&JobState::LoadQueue, this));
  tables.Add(kJobDefinitionTable, std::bind_front(&JobState::LoadDefinition, this));
  tables.Add(kShareTable, std::bind_front(&JobState::LoadShare, this));
  tables.Add(kJobTable, [this](store::v1::Job record) { return Insert(record).status(); });
  tables.Add(kJobOutcomesTable, std::bind_front(&JobState::LoadOutcomes, this));
  tables.Add(kJobRunTable, std::bind_front(&JobState::LoadRun, this));
}

absl::Status JobState::LoadEnvironment(ComputeEnvironment record) {
  if (state_.FindCluster(record.cluster()) == nullptr) {
    return MissingRecord("cluster", record.cluster());
  }
  ComputeEnvironment& stored = environments_[record.document().compute_environment_name()];
  stored = std::move(record);
  return absl::OkStatus();
}

absl::Status JobState::LoadShare(const store::v1::Share& record) {
  if (FindQueue(record.queue()) == nullptr) return MissingRecord("job queue", record.queue());
  queues_[record.queue()].shares[record.identifier()].record = record;
  return absl::OkStatus();
}

absl::Status JobState::LoadQueue(store::v1::JobQueue record) {
  const v1::JobQueueDetail& document = record.document();
  for (const v1::ComputeEnvironmentOrder& entry : document.compute_environment_order()) {
    if (FindEnvironment(entry.compute_environment()) == nullptr) {
      return MissingRecord("compute environment", entry.compute_environment());
    }
  }
  const SchedulingPolicy* policy = FindPolicy(document.scheduling_policy_arn());
  if (policy == nullptr && !document.scheduling_policy_arn().empty()) {
    return MissingRecord("scheduling policy", document.scheduling_policy_arn());
  }
  JobQueue& queue = queues_[document.job_queue_name()];
  queue.policy = policy ? &policy->document().fairshare_policy() : nullptr;
  queue.record = std::move(record);
  return absl::OkStatus();
}

absl::Status JobState::LoadDefinition(JobDefinition record) {
  const std::string& name = record.document().job_definition_name();
  std::vector<JobDefinition>& revisions = definitions_[name];
  if (record.document().revision() != std::ssize(revisions) + 1) {
    return MissingRecord("job definition", absl::StrCat(name, ":", revisions.size() + 1));
  }
  revisions.push_back(std::move(record));
  return absl::OkStatus();
}

absl::StatusOr<Job*> JobState::Unfinished(const std::string& id, int32_t first, size_t count) {
  const auto found = jobs_.find(JobId::FromBytes(id).value_or(JobId()));
  if (found == jobs_.end() || found->second->ended() || first < 0 ||
      first + count > found->second->statuses.size()) {
    return MissingRecord("job", absl::StrCat(absl::BytesToHexString(id), ":", first));
  }
  return found->second.get();
}

absl::Status JobState::LoadOutcomes(const store::v1::JobOutcomes& record) {
  ASSIGN_OR_RETURN(Job * job, Unfinished(record.job(), record.first(), record.statuses().size()));
  int32_t index = record.first();
  for (const char byte : record.statuses()) {
    const auto status = static_cast<JobStatus>(byte);
    if (status == JobStatus::kSucceeded || status == JobStatus::kFailed) {
      SetStatus(*job, index, status, job->created_at);
    }
    ++index;
  }
  return absl::OkStatus();
}

absl::Status JobState::LoadRun(JobRun record) {
  ASSIGN_OR_RETURN(Job * job, Unfinished(record.job(), record.index(), 1));
  ClassifyOldRun(record, job->array.get());
  const JobRun& run = runs_[{job->ordinal, record.index()}] = record;
  CountTasks(*job, run, +1);
  // The scheduler works out the rest as it starts.
  SetStatus(*job, run.index(), OpenAttempt(run) ? JobStatus::kStarting : JobStatus::kPending, {});
  return absl::OkStatus();
}

absl::StatusOr<Job*> JobState::Insert(store::v1::Job& record) {
  ASSIGN_OR_RETURN(Job decoded, DecodeJob(record));
  for (JobDependency& dependency : decoded.dependencies) {
    if (dependency.outcomes.empty()) dependency.job = FindJob(dependency.id);
    const int64_t elements =
        dependency.job ? dependency.job->size() : std::ssize(dependency.outcomes);
    const int32_t part = dependency.job ? dependency.part : JobDependency::kWhole;
    if (elements <= std::max(part, 0) ||
        (dependency.part == JobDependency::kPairwise && elements != decoded.size())) {
      return MissingRecord("job", dependency.TargetOf(0).ToString());
    }
  }
  if (!decoded.ended() && FindQueue(decoded.needs->record.queue()) == nullptr) {
    return MissingRecord("job queue", decoded.needs->record.queue());
  }
  std::unique_ptr<Job>& stored = jobs_[decoded.id];
  if (stored != nullptr) return absl::DataLossError("the job's id is not its own");
  stored = std::make_unique<Job>(std::move(decoded));
  Job& job = *stored;
  if (job.ended()) return &job;
  for (const JobDependency& dependency : job.dependencies) {
    if (dependency.job) dependents_[{dependency.job->ordinal, dependency.part, job.ordinal}] = &job;
  }
  JobQueue& queue = MutableQueue(job);
  queue.jobs[job.status()].emplace_hint(queue.jobs[job.status()].end(), job.ordinal, &job);
  for (const absl::string_view label : LabelsOf(job))
    queue.labelled.emplace(absl::HashOf(label), job.ordinal);
  ++queue.kinds[job.needs.get()];
  for (JobLoad* load : {&queue.load, &MutableShare(job).load}) {
    load->Count(*job.needs, job.StatusOf(0), job.size());
  }
  if (job.Count(JobStatus::kRunnable) > 0) queue.runnable.emplace(job.runnable_at, job.ordinal);
  return &job;
}

Share& JobState::MutableShare(const Job& job) {
  const store::v1::JobNeeds& needs = job.needs->record;
  const auto [entry, is_new] = MutableQueue(job).shares.try_emplace(needs.share());
  if (is_new) {
    entry->second.record.set_queue(needs.queue());
    entry->second.record.set_identifier(needs.share());
  }
  return entry->second;
}

void JobState::SetStatus(Job& job, int32_t index, JobStatus status, absl::Time at) {
  JobQueue& queue = MutableQueue(job);
  const JobStatus element_before = job.StatusOf(index);
  const JobStatus job_before = job.status();
  const bool was_runnable = job.Count(JobStatus::kRunnable) > 0;
  job.statuses[index] = static_cast<char>(status);
  if (job.array) {
    --job.array->counts[element_before];
    ++job.array->counts[status];
    if (status == JobStatus::kRunnable)
      job.array->scan_from = std::min(job.array->scan_from, index);
  }
  for (JobLoad* load : {&queue.load, &MutableShare(job).load}) {
    load->Count(*job.needs, element_before, -1);
    load->Count(*job.needs, status, +1);
  }
  if (job.status() != job_before) {
    queue.jobs[job_before].erase(job.ordinal);
    queue.jobs[job.status()].emplace(job.ordinal, &job);
  }
  if (was_runnable && job.Count(JobStatus::kRunnable) == 0) {
    queue.runnable.erase({job.runnable_at, job.ordinal});
  } else if (!was_runnable && status == JobStatus::kRunnable) {
    job.runnable_at = at;
    queue.runnable.emplace(at, job.ordinal);
  }
}

void JobState::CountTasks(const Job& job, const JobRun& run, int32_t sign) {
  const store::v1::JobAttempt* attempt = OpenAttempt(run);
  if (attempt == nullptr) return;
  for (const store::v1::JobTask& task : attempt->tasks()) {
    const TaskId id = TaskId::FromBytes(task.id()).value_or(TaskId());
    if (sign > 0) {
      elements_[id] = {&job, run.index()};
    } else {
      elements_.erase(id);
    }
  }
}

}  // namespace berth
