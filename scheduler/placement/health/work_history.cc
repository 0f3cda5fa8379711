#include "scheduler/placement/health/work_history.h"

#include <algorithm>
#include <utility>

#include "base/backoff.h"
#include "base/text.h"
#include "scheduler/placement/health/task_outcome.h"

namespace berth {
namespace {

constexpr Backoff kPauseAfterFailedStart{.first = absl::Seconds(30), .longest = absl::Minutes(10)};

// Work is at fault itself once it has failed to start on this many hosts, with no start between.
constexpr int32_t kMaxHostsTried = 8;
// Only jobs wait for another host at once. Other work returns to the one that has room, and is at
// fault itself once it has failed there this many more times.
constexpr int32_t kMaxRepeatedFailures = 4;

// A replica waits for another host only once its service has backed off for this long, so that a
// bad revision still reaches the circuit breaker quickly.
constexpr absl::Duration kBackoffBeforeReplicaWaits = absl::Seconds(15);
// Its pause is this multiple of the last backoff. It must outlast the next one, which is twice as
// long, because only then is there a task to wait in line.
constexpr int32_t kBackoffsPerPause = 8;

constexpr size_t kMaxFailureReasonBytes = 300;

}  // namespace

WorkHistory::WorkHistory(std::shared_ptr<const TaskTemplate> task_template)
    : task_template_(std::move(task_template)),
      depends_on_host_setup_(DependsOnHostSetup(*task_template_)) {}

const FailureOnHost* WorkHistory::FailureOn(InstanceId instance) const {
  const auto found = failures_.find(instance);
  return found == failures_.end() ? nullptr : &found->second;
}

bool WorkHistory::FailedToStartOn(InstanceId instance) const {
  const FailureOnHost* failure = FailureOn(instance);
  return failure != nullptr && failure->failed_starts > 0;
}

bool WorkHistory::FailsEverywhere() const {
  // Work can be sound and yet fail on most hosts: its device may be rare, or a whole group's image
  // broken. A job can wait to be tried again where it is known to have started.
  const bool may_be_sound = has_started() && (depends_on_host_setup_ || IsJob(*task_template_));
  const int32_t most_hosts = may_be_sound ? static_cast<int32_t>(kMaxHosts) : kMaxHostsTried;
  return hosts_failed_since_start_ >= most_hosts ||
         (!IsJob(*task_template_) && repeats_since_start_ >= kMaxRepeatedFailures);
}

bool WorkHistory::MostlyStarts() const {
  const auto failing = std::ranges::count_if(
      failures_, [](const auto& entry) { return entry.second.failed_starts > 0; });
  return failing <= std::ssize(started_on_) + 1;
}

FailureOnHost& WorkHistory::Record(const Task& task, absl::Time now, uint64_t newest_task) {
  last_failed_on_ = task.placement->instance;
  last_failed_at_ = now;
  if (failures_.size() >= kMaxHosts && !failures_.contains(last_failed_on_)) {
    failures_.erase(
        std::ranges::min_element(failures_, {}, [](const auto& entry) { return entry.second.at; }));
  }
  FailureOnHost& failure = failures_[last_failed_on_];
  failure.at = now;
  failure.newest_task = newest_task;
  return failure;
}

void WorkHistory::OnFailedStart(const Task& task, absl::Time now, uint64_t newest_task) {
  const InstanceId instance = task.placement->instance;
  const bool is_new_round = !FailedToStartOn(instance) || FailureOn(instance)->Precedes(task);
  const absl::Duration backoff = task.created_at - last_failed_at_;
  FailureOnHost& failure = Record(task, now, newest_task);
  if (std::exchange(failure.counted_at_start, starts_) != starts_) {
    ++hosts_failed_since_start_;
  } else if (is_new_round) {
    ++repeats_since_start_;
  }
  failure.rounds += is_new_round ? 1 : 0;
  ++failure.failed_starts;
  ++failure.unconfirmed;
  ++failure.awaited_retries;
  failure.in_pull = FailedToPull(task);
  if (!IsReplica(*task_template_)) {
    failure.paused_until = now + kPauseAfterFailedStart.Delay(failure.rounds - 1);
  } else if (repeats_since_start_ >= kMaxRepeatedFailures &&
             backoff >= kBackoffBeforeReplicaWaits) {
    // The pauses end together, or the replica would only go from one broken host to the next.
    const absl::Time until =
        now + std::min(backoff * kBackoffsPerPause, kPauseAfterFailedStart.longest);
    for (const auto& [id, each] : failures_) PauseOn(id, std::max(each.paused_until, until));
  }
  failure.reason = Excerpt(task.stop_cause.Text(), kMaxFailureReasonBytes);
  awaits_retries_ = has_unconfirmed_ = true;
  started_on_.erase(instance);
  if (!first_failed_start_on_) first_failed_start_on_ = instance;
  failed_on_several_ |= *first_failed_start_on_ != instance;
}

void WorkHistory::OnCrash(const Task& task, absl::Time now, uint64_t newest_task) {
  Record(task, now, newest_task).crashed = true;
}

// One failure may be an accident. So once what failed has been placed elsewhere, other tasks may
// try the instance again, until it has failed enough of them to be set aside.
bool WorkHistory::OnPlaced(const Task& task) {
  if (!std::exchange(awaits_retries_, false)) return false;
  bool ended_pause = false;
  for (auto& [instance, failure] : failures_) {
    if (failure.awaited_retries == 0 || failure.failed_starts >= kFailedStartsToSetAside) continue;
    if (instance == task.placement->instance || --failure.awaited_retries > 0) {
      awaits_retries_ = true;
      continue;
    }
    failure.paused_until = absl::Time();
    ended_pause = true;
  }
  return ended_pause;
}

bool WorkHistory::OnStart(const Task& task, Confirm confirm) {
  const InstanceId here = task.placement->instance;
  // If the work failed here too, its cause has been repaired, and the start accuses no other host.
  const bool was_repaired = FailedToStartOn(here);
  bool changed = hosts_failed_since_start_ > 0 || was_repaired;
  ++starts_;
  hosts_failed_since_start_ = repeats_since_start_ = 0;
  NoteRunningOn(here);
  if (const auto found = failures_.find(here); found != failures_.end()) {
    FailureOnHost& failure = found->second;
    failure = {.at = failure.at, .newest_task = failure.newest_task, .crashed = failure.crashed};
    if (!failure.crashed) failures_.erase(found);
  }
  if (!std::exchange(has_unconfirmed_, false)) return changed;
  for (auto& [instance, failure] : failures_) {
    if (was_repaired) failure.unconfirmed = 0;
    if (failure.unconfirmed == 0) continue;
    // A registry fails for every host at once. So failed pulls are confirmed only by a later pull
    // that the registry answered, and count once for each time that it has done so.
    if (failure.in_pull && (StartedFromCache(task) || !failure.Precedes(task))) {
      has_unconfirmed_ = true;
      continue;
    }
    const int32_t failed = std::exchange(failure.unconfirmed, 0);
    confirm(instance, failure, failure.in_pull ? 1 : failed);
    if (failure.in_pull && ++failure.confirmations < kFailedStartsToSetAside) {
      failure.paused_until = absl::Time();
      changed = true;
    }
  }
  return changed;
}

void WorkHistory::NoteRunningOn(InstanceId instance) {
  if (started_on_.size() < kMaxHosts) started_on_.insert(instance);
}

void WorkHistory::OnSuccess(const Task& task) {
  if (!FailedToStartOn(task.placement->instance)) failures_.erase(task.placement->instance);
}

void WorkHistory::PauseOn(InstanceId instance, absl::Time until) {
  if (FailedToStartOn(instance)) failures_.at(instance).paused_until = until;
}

void WorkHistory::Forget(InstanceId instance) { failures_.erase(instance); }

absl::Time WorkHistory::Expire(absl::Time now, absl::FunctionRef<bool(InstanceId)> exists) {
  const auto end_of = [](const FailureOnHost& failure) {
    return std::max(failure.at, failure.paused_until) + kMemory;
  };
  absl::erase_if(started_on_, [&](InstanceId instance) { return !exists(instance); });
  absl::erase_if(failures_, [&](const auto& entry) {
    return end_of(entry.second) <= now || !exists(entry.first);
  });
  absl::Time next = absl::InfiniteFuture();
  for (const auto& [instance, failure] : failures_) {
    next = std::min(next, failure.paused_until > now ? failure.paused_until : end_of(failure));
  }
  return next;
}

}  // namespace berth
