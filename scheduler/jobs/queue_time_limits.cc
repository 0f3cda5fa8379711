#include "scheduler/jobs/queue_time_limits.h"

#include <algorithm>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/text.h"

namespace berth {
namespace {

constexpr int32_t kChecksPerPlacement = 10;

bool IsCode(absl::string_view reason) {
  return absl::StartsWith(reason, "CAPACITY:") || absl::StartsWith(reason, "MISCONFIGURATION:") ||
         reason == "ACTION_REQUIRED" || reason == "UNDETERMINED";
}

}  // namespace

void QueueTimeLimits::Start(absl::Time agents_back_at) {
  agents_back_at_ = agents_back_at;
  OnSetupChanged();
}

void QueueTimeLimits::Add(const std::shared_ptr<const JobNeeds>& needs) {
  const JobQueue& queue = *jobs_.FindQueue(needs->record.queue());
  if (queue.document().job_state_time_limit_actions().empty()) return;
  if (!watches_.try_emplace(needs->encoded, Watch{needs, transaction_.now()}).second) return;
  due_.Mark(needs->encoded, std::max(transaction_.now(), agents_back_at_));
}

void QueueTimeLimits::OnSetupChanged() {
  for (const auto& [key, job_class] : classes_.all()) Add(job_class.needs);
}

void QueueTimeLimits::OnJobChanged(const Job& job) {
  if (job.Count(JobStatus::kRunnable) > 0) Add(job.needs);
}

void QueueTimeLimits::OnStatusChanged(const Job& job, int32_t index, JobStatus /*before*/) {
  if (job.StatusOf(index) == JobStatus::kRunnable) Add(job.needs);
  if (job.StatusOf(index) != JobStatus::kStarting) return;
  const auto watch = watches_.find(job.needs->encoded);
  if (watch != watches_.end()) watch->second.since = watch->second.moved_at = transaction_.now();
}

// No job is cancelled for waiting while placement has yet to try it.
void QueueTimeLimits::Enforce(int32_t& budget) {
  std::vector<std::string> postponed;
  for (; budget > 0; --budget) {
    const std::optional<std::string> key = due_.Take(transaction_.now());
    if (!key) break;
    const JobQueue* queue = jobs_.FindQueue(watches_.at(*key).needs->record.queue());
    if (queue != nullptr && classes_.AwaitsPlacement(*queue)) {
      postponed.push_back(*key);
      continue;
    }
    const absl::Time next = CancelOverdue(watches_.at(*key), budget);
    if (next == absl::InfiniteFuture()) watches_.erase(*key);
    due_.Mark(*key, next);
  }
  for (const std::string& key : postponed) due_.Mark(key, transaction_.now());
}

absl::Time QueueTimeLimits::CancelOverdue(Watch& watch, int32_t& budget) {
  const JobClass* job_class = classes_.Find(*watch.needs);
  if (job_class == nullptr) return absl::InfiniteFuture();
  const auto& limits = jobs_.QueueOf(job_class->first()).document().job_state_time_limit_actions();
  if (limits.empty()) return absl::InfiniteFuture();
  const absl::Time now = transaction_.now();
  JobReporter reporter(transaction_, classes_, placers_, scaler_);
  const JobWait wait = reporter.OnClass(*job_class, 0);
  budget -= reporter.TakeEffort() / kChecksPerPlacement;
  // At the first diagnosis, a job that can never fit counts as blocked since it became RUNNABLE. A
  // lack of capacity counts only from now, since jobs may have been starting before a restart.
  const bool changed = watch.code ? *watch.code != wait.code : wait.code == kNoCapacity;
  // Another try at launching a machine does not count as progress.
  const bool retrying =
      watch.code == kNoCapacity && wait.diagnosis.verdict == Verdict::kCapacityComing;
  if (changed && !retrying) watch.since = now;
  if (!retrying) watch.code = wait.code;

  for (; job_class != nullptr; job_class = classes_.Find(*watch.needs)) {
    const Job& job = job_class->first();
    absl::Time due = absl::InfiniteFuture();
    absl::Duration allowed;
    for (const v1::JobStateTimeLimitAction& limit : limits) {
      const bool coded = IsCode(limit.reason());
      if (coded && limit.reason() != wait.code) continue;
      const absl::Duration time = absl::Seconds(limit.max_time_seconds());
      const absl::Time from = std::max(job.runnable_at, coded ? watch.since : watch.moved_at);
      if (from + time < due) std::tie(due, allowed) = std::pair(from + time, time);
    }
    if (due > now || budget-- <= 0) return std::clamp(due, now, now + kInterval);
    transaction_.jobs().End(
        job, job.FirstRunnable(), JobRun::CAUSE_TIME_LIMIT,
        absl::StrCat("Canceled by JobStateTimeLimit action due to reason: ", wait.StatusReason(),
                     " It waited for ", ShortDuration(allowed), "."));
  }
  return absl::InfiniteFuture();
}

}  // namespace berth
