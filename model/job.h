#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "berth/agent/v1/status.pb.h"
#include "berth/store/v1/jobs.pb.h"
#include "berth/v1/task_definition.pb.h"
#include "model/ids.h"
#include "model/moment.h"
#include "model/resources.h"
#include "protocol/cpu_units.h"

// A job is made of elements, each of which is placed, retried and ended by itself. The elements of
// an array job are its children. Any other job has one element, with index 0.
namespace berth {

using JobId = Id<struct JobKind>;
using JobRun = store::v1::JobRun;

// A job, a child or a node as users name it: a UUID, then ":INDEX" or "#INDEX".
struct JobRef {
  static std::optional<JobRef> Parse(absl::string_view text);

  std::string ToString() const;
  // Like ToString, but with only the first digits of the id.
  std::string Short() const;

  JobId id;
  std::optional<int32_t> child;
  std::optional<int32_t> node;
};

// The numbers of kSucceeded and kFailed are stored. SubmitJob accepts or refuses a job at once, so
// no job is ever in Batch's SUBMITTED state.
enum class JobStatus : char { kPending, kRunnable, kStarting, kRunning, kSucceeded, kFailed };

inline constexpr std::array kJobStatuses{JobStatus::kPending,   JobStatus::kRunnable,
                                         JobStatus::kStarting,  JobStatus::kRunning,
                                         JobStatus::kSucceeded, JobStatus::kFailed};

// Returns Batch's spelling, such as "RUNNABLE".
absl::string_view NameOf(JobStatus status);

inline bool HasEnded(JobStatus status) { return status >= JobStatus::kSucceeded; }
inline bool IsPlaced(JobStatus status) {
  return status == JobStatus::kStarting || status == JobStatus::kRunning;
}

template <typename T>
struct ByStatus {
  T& operator[](JobStatus status) { return values[static_cast<size_t>(status)]; }
  const T& operator[](JobStatus status) const { return values[static_cast<size_t>(status)]; }

  std::array<T, kJobStatuses.size()> values{};
};

// What one attempt of a job needs in order to be placed. It is immutable, and jobs with equal needs
// share one copy.
struct JobNeeds {
  static absl::StatusOr<JobNeeds> Decode(absl::string_view encoded);

  store::v1::JobNeeds record;
  std::string encoded;
  ResourceTotals resources;  // Summed over the tasks of one attempt.
  // The parts launch from these, so they are not freed even if they are deleted.
  std::vector<std::shared_ptr<const v1::TaskDefinition>> definitions;
};

struct Job;

// A dependency on another job.
struct JobDependency {
  // The values of `part` that are not the index of a child.
  static constexpr int32_t kWhole = -1;
  static constexpr int32_t kPairwise = -2;

  // The job or child that the dependent's element `index` waits for, and the status of that.
  JobRef TargetOf(int32_t index) const;
  JobStatus StatusFor(int32_t index) const;

  JobId id;
  int32_t part = kWhole;
  const Job* job = nullptr;  // Null if it was archived before the dependent came.
  std::string outcomes;      // If `job` is null, the final `statuses` of that job.
};

struct JobArray {
  // Returns the statusReason of an array that has failed.
  std::string FailureReason() const { return stop ? stop->reason() : "Array Child Job failed"; }

  ByStatus<int32_t> counts;
  int32_t scan_from = 0;        // No child before this one is RUNNABLE.
  int32_t unfinished_from = 0;  // Every child before this one has ended.
  bool sequential = false;
  bool continues = false;  // A child runs even if its predecessor failed.
  std::optional<store::v1::JobStop> stop;
};

// A server can hold a million jobs, so the request stays encoded until it is needed.
struct Job {
  static constexpr int32_t kMaxChildren = 100'000;
  static constexpr int32_t kMaxPriority = 9999;

  int32_t size() const { return static_cast<int32_t>(statuses.size()); }
  bool ended() const { return HasHappened(stopped_at); }
  JobStatus StatusOf(int32_t index) const { return static_cast<JobStatus>(statuses[index]); }
  // An array is PENDING until all its children have ended.
  JobStatus status() const;
  int32_t Count(JobStatus status) const;
  // Returns the lowest index that is RUNNABLE. There must be one.
  int32_t FirstRunnable() const;
  // Returns an array's lowest index that has not ended, or its size if every child has ended.
  int32_t FirstUnfinished() const;
  JobRef RefTo(int32_t index) const { return {id, array ? std::optional(index) : std::nullopt}; }

  JobId id;
  uint64_t ordinal = 0;      // Its place in the order in which jobs and tasks were created.
  uint64_t released_in = 0;  // It is not held after the restore that has this epoch.
  std::string request;
  std::shared_ptr<const JobNeeds> needs;
  std::string statuses;  // A JobStatus for each element. Only final ones are stored.
  std::unique_ptr<JobArray> array;
  std::vector<JobDependency> dependencies;
  std::vector<agent::v1::ImagePin> image_pins;
  absl::Time created_at;
  absl::Time runnable_at;  // Since when some element has been RUNNABLE. It is not stored.
  absl::Time stopped_at;
  int32_t priority = 0;
  bool archived = false;  // It has ended, and is only here for the jobs that depend on it.
};

store::v1::Job RecordOf(const Job& job);

// Decodes everything but `needs` and the job pointers in `dependencies`. An element that has not
// ended is PENDING if it depends on anything, and otherwise RUNNABLE.
absl::StatusOr<Job> JobFromRecord(store::v1::Job& record);

// A Batch pattern is plain text, except that a "*" at its end matches any rest.
bool MatchesPattern(absl::string_view pattern, absl::string_view text);

// Returns the attempt that has not ended yet, or null if there is none.
const store::v1::JobAttempt* OpenAttempt(const JobRun& run);

// Sets the causes that a run stored by Berth 0.1.0 lacks, from its sentences. `array` is null if
// the job is not an array. Call it on every run that is read from the store.
void ClassifyOldRun(JobRun& run, const JobArray* array);

// Returns the name under which a finished child of an array is archived.
inline std::string ArchiveNameOf(JobId id, int32_t index) {
  return id.ToBytes() + BigEndian(index);
}

}  // namespace berth
