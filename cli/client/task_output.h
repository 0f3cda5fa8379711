#pragma once

#include <functional>
#include <stop_token>
#include <string>

#include "absl/status/status.h"
#include "berth/v1/streams.pb.h"
#include "cli/client/connection.h"

namespace berth::cli {

struct OutputOptions {
  std::string task_label;    // If there is one, each line starts with it.
  bool label_lines = false;  // Start each line with its container's name.
  bool all_to_stderr = false;
  bool raw = false;  // Do not escape control characters, even for a terminal.
  // Called with the error whenever the server or its log store is unavailable. If it is null,
  // nothing is retried.
  std::function<bool(const absl::Status&)> should_retry;
};

// Copies a task's standard output and error to this process's, through an OutputFormatter. After a
// retry it resumes at the line where it left off.
absl::Status CopyTaskOutput(Connection& connection, v1::StreamLogsRequest request,
                            const OutputOptions& options, const std::stop_token& stop);

}  // namespace berth::cli
