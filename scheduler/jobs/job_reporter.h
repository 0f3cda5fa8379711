#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "scheduler/jobs/job_classes.h"

namespace berth {

// The codes with which Batch begins a blocked job's statusReason. Tools cancel a job when they see
// one of the last two, so those are given only if nothing that is configured could ever run it.
inline constexpr absl::string_view kNoCapacity = "CAPACITY:INSUFFICIENT_INSTANCE_CAPACITY";
inline constexpr absl::string_view kJobTooLarge = "MISCONFIGURATION:JOB_RESOURCE_REQUIREMENT";
inline constexpr absl::string_view kEnvironmentTooSmall =
    "MISCONFIGURATION:COMPUTE_ENVIRONMENT_MAX_RESOURCE";

// Why an element that is not placed waits.
struct JobWait {
  struct Obstacle {
    std::string summary;
    std::string remedy;
  };

  std::string Summary() const;
  std::string Remedy() const;
  std::string StatusReason() const;

  absl::string_view code;  // Empty if it is not blocked in any of those ways.
  std::string cluster;     // The cluster that `diagnosis` describes, if any.
  Diagnosis diagnosis;
  // This is set if something other than placement is in the way. Only the diagnosis's verdict is
  // then meaningful.
  std::optional<Obstacle> obstacle;
  std::string preface;  // The summary starts with this.
};

// Computes why jobs wait at this moment. No reason is stored. It caches what it learns about the
// instances, so the state must not change while it exists.
class JobReporter {
 public:
  // The jobs ahead of another are counted one by one, so the count stops here.
  static constexpr int64_t kMaxCounted = 10'000;

  JobReporter(const Transaction& transaction, JobClasses& classes, Placers& placers, Scaler& scaler)
      : transaction_(transaction),
        state_(transaction.state()),
        classes_(classes),
        placers_(placers),
        scaler_(scaler) {}

  // The element must be PENDING or RUNNABLE.
  JobWait OnElement(const Job& job, int32_t index);
  // Explains the wait of an element that has `ahead` others before it in its class.
  JobWait OnClass(const JobClass& job_class, int64_t ahead);
  // Returns "It is number 3 of 20 RUNNABLE jobs in queue main.", or "" if it is not RUNNABLE.
  std::string DescribePosition(const Job& job, int32_t index);

  // Returns the work done since the last call, in units of about a microsecond.
  int32_t TakeEffort() { return static_cast<int32_t>(std::exchange(effort_, 0)); }

 private:
  struct Finding {
    Diagnosis diagnosis;   // It leaves out what the scaler will do.
    size_t part = 0;       // The part of the job that `diagnosis` describes.
    int32_t placed = 0;    // How many nodes of a multi-node job have room now.
    int32_t most = 0;      // How many of them could ever have room.
    int32_t most_now = 0;  // How many could without the instances that are out of use.
  };

  const Finding& Examine(const TargetEnvironment& target);
  JobWait OnTarget(const JobClass& job_class, const TargetEnvironment& target, int64_t ahead);
  int64_t CountAhead(const JobClass& job_class, QueuePosition position, int64_t limit);
  int64_t ChildrenAhead(const Job& job, int32_t index);

  const Transaction& transaction_;
  const State& state_;
  JobClasses& classes_;
  Placers& placers_;
  Scaler& scaler_;
  absl::flat_hash_map<const TargetEnvironment*, Finding> findings_;
  int64_t effort_ = 0;
};

}  // namespace berth
