#pragma once

#include <functional>
#include <stop_token>
#include <string>

#include "absl/status/status.h"
#include "berth/v1/streams.pb.h"
#include "cli/connection.h"

namespace berth::cli {

struct OutputOptions {
  std::string task_label;    // If there is one, each line starts with it.
  bool label_lines = false;  // Start each line with its container's name.
  bool all_to_stderr = false;
  bool raw = false;  // A terminal too gets the bytes as they are.
  // Asked, with the reason, each time the server or the agent is away. Null never retries.
  std::function<bool(const absl::Status&)> should_retry;
};

// Copies a task's output to ours, through OutputText and each stream to its like. After a retry it
// goes on where it left off; where it cannot know that place, it says so and goes on from the
// latest lines.
absl::Status CopyTaskOutput(Connection& connection, v1::StreamLogsRequest request,
                            const OutputOptions& options, const std::stop_token& stop);

}  // namespace berth::cli
