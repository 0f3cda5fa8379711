#pragma once

#include <string>

#include "absl/status/status.h"
#include "absl/strings/cord.h"
#include "absl/strings/string_view.h"

// A client that needs more than an error's code decides by its cause, and never by its message. The
// cause is a payload of the status, and gRPC carries it in the trailing metadata.
namespace berth {

// The key of both the payload and the metadata.
inline constexpr char kErrorCauseKey[] = "berth-error-cause";

struct ErrorCause {
  absl::string_view name;  // Clients rely on it, so it must not change.
};

// With UNAVAILABLE: the request reached no leader, so it had no effect and may be sent again.
inline constexpr ErrorCause kNoLeaderCause{"NO_LEADER"};
// With UNAVAILABLE: the server has just been restored, and accepts no key for a few seconds. The
// request had no effect.
inline constexpr ErrorCause kKeysUncheckedCause{"KEYS_UNCHECKED"};
// With UNAVAILABLE from RunTask or StartTask: scheduling is paused after a restore.
inline constexpr ErrorCause kPausedCause{"SCHEDULING_PAUSED"};
// With FAILED_PRECONDITION from RunTask: the cluster has no instances.
inline constexpr ErrorCause kEmptyClusterCause{"EMPTY_CLUSTER"};

// Returns `status` with this cause. An empty name adds none.
inline absl::Status WithErrorCause(absl::Status status, ErrorCause cause) {
  if (!cause.name.empty()) status.SetPayload(kErrorCauseKey, absl::Cord(cause.name));
  return status;
}

// Returns the name of the error's cause, for a wire to pass on, or "" if it has none.
inline std::string ErrorCauseName(const absl::Status& status) {
  return std::string(status.GetPayload(kErrorCauseKey).value_or(absl::Cord()));
}

inline bool HasErrorCause(const absl::Status& status, ErrorCause cause) {
  return ErrorCauseName(status) == cause.name;
}

}  // namespace berth
