#pragma once

#include <string>

#include "absl/strings/string_view.h"
#include "model/state.h"

// What follows from a store having been restored from a backup.
namespace berth {

// Why a task stopped that the backup had on a host, and that the host has since run and forgotten.
// Jobs recognise it, and are not tried again.
inline constexpr absl::string_view kOutcomeUnknown =
    "It ended after the backup that the store was restored from, and its outcome is not known";

// Whether the backup had it on a host, so that it may have run whatever its record says.
bool WasPlacedBeforeRestore(const State& state, const Task& task);

// Why nothing is being scheduled, and what ends that; empty if all is as usual.
std::string HoldReason(const State& state);

}  // namespace berth
