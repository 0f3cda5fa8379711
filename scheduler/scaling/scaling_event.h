#pragma once

#include <string>

#include "absl/strings/string_view.h"
#include "model/transaction.h"

namespace berth {

// The values of v1::ScalingActivity's `event_name`.
inline constexpr absl::string_view kMachineLaunchedEvent = "MACHINE_LAUNCHED";
inline constexpr absl::string_view kMachineLaunchFailedEvent = "MACHINE_LAUNCH_FAILED";
inline constexpr absl::string_view kMachineTerminatedEvent = "MACHINE_TERMINATED";

// Adds an event about a machine to the stream of its cluster.
void AddScalingEvent(Transaction& transaction, const Machine& machine, absl::string_view event_name,
                     const std::string& reason = "");

}  // namespace berth
