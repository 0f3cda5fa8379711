#pragma once

#include <string>

#include "absl/strings/string_view.h"
#include "model/state.h"

// Questions about a store that has been restored from a backup.
namespace berth {

// Why a task stopped that the backup had on a host, and that the host has since run and forgotten.
// Jobs recognise it, and are not tried again.
inline constexpr absl::string_view kOutcomeUnknown =
    "It ended after the backup that the store was restored from, and its outcome is not known";

// Returns whether the task was already placed in the backup. If so, it may have run whatever its
// record says.
bool WasPlacedBeforeRestore(const State& state, const Task& task);

// Returns why scheduling is paused and what will resume it, or an empty string if it is not paused.
std::string SchedulingPauseReason(const State& state);

}  // namespace berth
