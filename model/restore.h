#pragma once

#include <string>

#include "model/state.h"

// Questions about a store that has been restored from a backup.
namespace berth {

// Returns whether the task was already placed in the backup. If so, it may have run whatever its
// record says.
bool WasPlacedBeforeRestore(const State& state, const Task& task);

// Returns why scheduling is paused and what will resume it, or an empty string if it is not paused.
std::string SchedulingPauseReason(const State& state);

}  // namespace berth
