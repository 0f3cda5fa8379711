#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "model/job.h"
#include "model/state.h"

// A job or a standalone task that had not ended in a backup may have run since. After a restore it
// is held, so that it does not start, for as long as a host of its cluster may have run it
// unreported. That is one number in the cluster's record, `held_through`, so holding a million jobs
// writes nothing for each. The recovery module decides the number.
namespace berth {

inline constexpr absl::string_view kHeldWorkRemedy =
    "Run it with `berth store release`, or drop it with `berth store cancel`.";
inline constexpr absl::string_view kHeldWorkCancelled =
    "It was held after a restore, because it may have run already, and an operator cancelled it";

// Returns whether the task waits for a host and may not have one.
bool IsHeld(const State& state, const Task& task);

// Returns the first of the job's clusters that holds it, or null if none does.
const Cluster* ClusterHolding(const State& state, const Job& job);

// Returns whether the element's last attempt ended with an outcome that nobody knows. It may have
// succeeded, so no other attempt begins.
bool HasUnknownOutcome(const State& state, const Job& job, int32_t index);

// Returns whether an element that is not placed may not begin an attempt. It is PENDING meanwhile.
bool IsHeld(const State& state, const Job& job, int32_t index);

// Returns whether a host that the store has no instance for, or that cannot say what it ran, may
// have run the cluster's work since the backup.
bool HasUnaccountedHistory(const Cluster& cluster);

// Returns why the cluster's work may have run, as a clause without a full stop.
std::string DoubtAbout(const State& state, const Cluster& cluster);
// Returns the sentence that explains the wait of one job or task that the cluster holds.
std::string HeldReason(const State& state, const Cluster& cluster);

struct HeldWork {
  static constexpr size_t kMaxIds = 100;  // Of jobs, and as many of tasks.

  int64_t jobs = 0;  // An array counts once for each of its held children.
  int64_t tasks = 0;
  std::vector<std::string> ids;
};

// Counts the cluster's held work. It costs nothing unless the cluster holds work, and otherwise a
// step for each task and waiting job that the backup had, and for each child that has a run.
HeldWork HeldWorkOf(const State& state, const Cluster& cluster);
// Counts the held elements of one job.
int32_t CountHeld(const State& state, const Job& job);

}  // namespace berth
