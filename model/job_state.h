#pragma once

#include <map>
#include <memory>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "absl/container/flat_hash_map.h"
#include "model/interner.h"
#include "model/job.h"
#include "model/job_share.h"
#include "model/state.h"

namespace berth {

using ComputeEnvironment = store::v1::Environment;
using SchedulingPolicy = store::v1::SchedulingPolicy;
using JobDefinition = store::v1::JobDefinition;

// A map by name whose values keep their addresses.
template <typename T>
using ByName = std::map<std::string, T, std::less<>>;

struct JobQueue {
  static constexpr size_t kMaxShares = 500;
  static constexpr size_t kMaxKinds = 20'000;

  const v1::JobQueueDetail& document() const { return record.document(); }
  const std::string& name() const { return document().job_queue_name(); }

  // Returns the queue's compute environments, the one with the lowest `order` first.
  std::vector<const v1::ComputeEnvironmentOrder*> EnvironmentsInOrder() const;
  // Each returns the queue's job with the nearest ordinal in that direction, or null.
  const Job* JobAfter(uint64_t ordinal) const;
  const Job* JobBefore(uint64_t ordinal, std::optional<JobStatus> status) const;
  // It may also return a job that lacks the label, so the caller must check.
  const Job* LabelledJobBefore(uint64_t ordinal, absl::string_view label) const;

  store::v1::JobQueue record;
  const v1::FairsharePolicy* policy = nullptr;
  ByStatus<absl::btree_map<uint64_t, const Job*>> jobs;       // By ordinal.
  absl::btree_set<std::pair<absl::Time, uint64_t>> runnable;  // Each runnable_at and ordinal.
  absl::btree_set<std::pair<size_t, uint64_t>> labelled;      // Each label's hash, and an ordinal.
  // How many of its jobs have each of the distinct needs. Each of those can become a job class.
  absl::flat_hash_map<const JobNeeds*, int32_t> kinds;
  JobLoad load;
  ByName<Share> shares;
};

// One element of a job: a child of an array, or the whole of any other job.
struct JobElement {
  const Job* job = nullptr;
  int32_t index = 0;
};

// The part of the state that holds job queues. A job or a child that ends is archived at the next
// commit.
class JobState {
 public:
  // The ordinal of the awaited job, the JobDependency::part that is awaited, and the ordinal of the
  // job that waits.
  using DependencyKey = std::tuple<uint64_t, int32_t, uint64_t>;

  // Outcomes are stored for this many children at a time, so that an ending writes little.
  static constexpr int32_t kOutcomesPerRecord = 256;

  explicit JobState(const State& state) : state_(state) {}

  // Adds the live tables that it is loaded from. They must follow those of State.
  void AddTables(TableSet& tables);

  const auto& environments() const { return environments_; }
  const auto& policies() const { return policies_; }
  const auto& queues() const { return queues_; }
  const auto& definitions() const { return definitions_; }  // Revision N is at N - 1.
  const auto& jobs() const { return jobs_; }
  const auto& dependents() const { return dependents_; }
  const Interner<JobNeeds>& needs() const { return needs_; }  // Those of the jobs in memory.

  // Each returns null if there is none.
  const ComputeEnvironment* FindEnvironment(absl::string_view name) const;
  const ComputeEnvironment* EnvironmentOf(absl::string_view cluster) const;
  const SchedulingPolicy* FindPolicy(absl::string_view name) const;
  const JobQueue* FindQueue(absl::string_view name) const;
  const JobDefinition* FindDefinition(absl::string_view name_and_revision) const;
  const Job* FindJob(JobId id) const;
  const JobRun* FindRun(const Job& job, int32_t index) const;
  // Returns the two ends of the range of the job's runs. An element that has never been placed,
  // stopped or released has none.
  auto RunsOf(const Job& job) const {
    return std::pair(runs_.lower_bound({job.ordinal, 0}), runs_.lower_bound({job.ordinal + 1, 0}));
  }
  // Finds the request to stop the element, or else the one to stop its whole array.
  const store::v1::JobStop* FindStop(const Job& job, int32_t index) const;
  // Finds the element whose open attempt contains the task.
  const JobElement* FindElement(TaskId task) const;

  // The job must not have ended.
  const JobQueue& QueueOf(const Job& job) const { return queues_.at(job.needs->record.queue()); }

  // Decodes a stored job, live or not, without the jobs that it awaits.
  absl::StatusOr<Job> DecodeJob(store::v1::Job& record) const;

 private:
  friend class JobTransaction;

  using RunKey = std::pair<uint64_t, int32_t>;  // The job's ordinal, and the index.

  absl::Status LoadEnvironment(ComputeEnvironment record);
  absl::Status LoadShare(const store::v1::Share& record);
  absl::Status LoadQueue(store::v1::JobQueue record);
  absl::Status LoadDefinition(JobDefinition record);
  absl::Status LoadOutcomes(const store::v1::JobOutcomes& record);
  absl::Status LoadRun(JobRun record);
  absl::StatusOr<Job*> Unfinished(const std::string& id, int32_t first, size_t count);

  absl::StatusOr<Job*> Insert(store::v1::Job& record);
  JobQueue& MutableQueue(const Job& job) { return queues_.at(job.needs->record.queue()); }
  Share& MutableShare(const Job& job);
  void SetStatus(Job& job, int32_t index, JobStatus status, absl::Time at);
  void CountTasks(const Job& job, const JobRun& run, int32_t sign);

  const State& state_;
  ByName<ComputeEnvironment> environments_;
  ByName<SchedulingPolicy> policies_;
  ByName<JobQueue> queues_;
  ByName<std::vector<JobDefinition>> definitions_;
  absl::btree_map<JobId, std::unique_ptr<Job>> jobs_;
  absl::btree_map<DependencyKey, const Job*> dependents_;
  std::map<RunKey, JobRun> runs_;
  absl::flat_hash_map<TaskId, JobElement> elements_;
  mutable Interner<JobNeeds> needs_;
};

}  // namespace berth
