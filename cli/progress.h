#pragma once

#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "cli/session.h"

namespace berth::cli {

// The pauses of a wait. Asking about our own work costs the server less than sending us a busy
// cluster's every event.
inline constexpr absl::Duration kShortestPoll = absl::Milliseconds(20);
inline constexpr absl::Duration kLongestPoll = absl::Seconds(1);

// How something that takes a while stands now.
struct Progress {
  std::string line;                     // May be empty.
  std::vector<std::string> to_explain;  // What to ask about, if it stands still.
  std::optional<int> exit_code;         // Set when it is over.
};

// Calls `check` until it gives an exit code, through any restart of the server. Standard error gets
// each new line and, while the line stays the same, each new blocker. A signal ends the wait with
// `farewell` and kInterrupted.
Outcome Follow(Session& session,
               absl::FunctionRef<absl::StatusOr<Progress>(const std::stop_token&)> check,
               absl::string_view farewell);

}  // namespace berth::cli
