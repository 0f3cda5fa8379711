#pragma once

#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/backoff.h"
#include "cli/client/api_client.h"

namespace berth::cli {

// The bounds of the polling interval. Waits poll because that costs the server less than streaming
// every event of a busy cluster.
inline constexpr Backoff kPollBackoff{
    .first = absl::Milliseconds(20), .longest = absl::Seconds(1), .factor = 1.25};

// The result of one poll.
struct WaitProgress {
  std::string line;                     // A line of progress, which may be empty.
  std::vector<std::string> to_explain;  // The ids to explain if progress stalls.
  std::optional<int> exit_code;         // Set when the wait is over.
};

// Calls `check` until it gives an exit code, even across restarts of the server. It prints each new
// line of progress on standard error and, while the line stays the same, each new blocker. On a
// signal it prints `interrupt_message` and returns kInterrupted.
CommandResult PollUntilDone(
    ApiClient& client,
    absl::FunctionRef<absl::StatusOr<WaitProgress>(const std::stop_token&)> check,
    absl::string_view interrupt_message);

}  // namespace berth::cli
