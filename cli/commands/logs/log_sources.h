#pragma once

#include <string>

#include "cli/commands/logs/log_reader.h"

// Each of these finds the tasks of a task, a service or a job, and adds them to the reader. With
// --follow it keeps adding new tasks until no more can come.
namespace berth::cli {

absl::Status AddTaskSources(const Arguments& arguments, ApiClient& client, const std::string& arn,
                            LogReader& reader);
absl::Status AddServiceSources(const Arguments& arguments, ApiClient& client,
                               const std::string& arn, LogReader& reader);
absl::Status AddJobSources(const Arguments& arguments, ApiClient& client, const std::string& arn,
                           LogReader& reader);

}  // namespace berth::cli
