#pragma once

#include <string>
#include <vector>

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

// Returns the tasks that the log store has for the request's service, job or task, within the
// reader's times.
absl::StatusOr<std::vector<v1::LoggedTask>> ListLoggedTasks(ApiClient& client,
                                                            v1::ListLoggedTasksRequest request,
                                                            const LogReader& reader);

}  // namespace berth::cli
