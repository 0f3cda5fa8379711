#pragma once

#include "absl/strings/string_view.h"

// The names of the kinds of event that a Transaction adds by itself. They are stored, and watchers
// choose kinds by them. Each comment gives the type of the event's record, in which names stand for
// ARNs.
namespace berth {

inline constexpr absl::string_view kTaskEvent = "task";              // store::v1::Task
inline constexpr absl::string_view kInstanceEvent = "instance";      // store::v1::Instance
inline constexpr absl::string_view kServiceEvent = "service";        // v1::ServiceAction
inline constexpr absl::string_view kDeploymentEvent = "deployment";  // v1::DeploymentStateChange
inline constexpr absl::string_view kJobEvent = "job";                // v1::JobStateChange
inline constexpr absl::string_view kScalingEvent = "scaling";        // v1::ScalingActivity

}  // namespace berth
