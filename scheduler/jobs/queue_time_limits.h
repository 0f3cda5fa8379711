#pragma once

#include <memory>
#include <string>

#include "scheduler/core/delay_queue.h"
#include "scheduler/jobs/job_reporter.h"

namespace berth {

// Enforces the jobStateTimeLimitActions of queues. A limit that names a reason code counts from
// when the job's class was first seen blocked for that reason. It starts again whenever a job of
// the class is placed.
class QueueTimeLimits {
 public:
  // How often the classes of a queue with limits are diagnosed.
  static constexpr absl::Duration kInterval = absl::Seconds(10);

  QueueTimeLimits(Transaction& transaction, JobClasses& classes, Placers& placers, Scaler& scaler)
      : transaction_(transaction),
        jobs_(transaction.state().jobs()),
        classes_(classes),
        placers_(placers),
        scaler_(scaler) {
    transaction.changes().job_setup.Connect(this, &QueueTimeLimits::OnSetupChanged);
    transaction.changes().job.Connect(this, &QueueTimeLimits::OnJobChanged);
    transaction.changes().job_status.Connect(this, &QueueTimeLimits::OnStatusChanged);
  }

  // No job is cancelled before `agents_back_at`.
  void Start(absl::Time agents_back_at);

  absl::Time next() const { return due_.next(); }
  void Enforce(int32_t& budget);

  void OnSetupChanged();
  void OnJobChanged(const Job& job);
  void OnStatusChanged(const Job& job, int32_t index, JobStatus before);

 private:
  struct Watch {
    std::shared_ptr<const JobNeeds> needs;
    absl::Time moved_at;  // When one of its jobs was last placed, or the watch began.
    std::optional<absl::string_view> code;  // The reason code at the last diagnosis.
    absl::Time since = absl::InfinitePast();
  };

  void Add(const std::shared_ptr<const JobNeeds>& needs);
  // Cancels the overdue jobs of one class, and returns when to look at the class again.
  absl::Time CancelOverdue(Watch& watch, int32_t& budget);

  Transaction& transaction_;
  const JobState& jobs_;
  JobClasses& classes_;
  Placers& placers_;
  Scaler& scaler_;
  absl::Time agents_back_at_;
  ByName<Watch> watches_;  // By encoded needs.
  DelayQueue<std::string> due_;
};

}  // namespace berth
