#pragma once

#include <string>

#include "cli/logs/log_reader.h"

// Each of these finds the tasks of a task, a service or a job, and adds them to the reader. With
// --follow it keeps adding new tasks until no more can come.
namespace berth::cli {

absl::Status AddTask(const Arguments& arguments, Session& session, const std::string& arn,
                     LogReader& reader);
absl::Status AddService(const Arguments& arguments, Session& session, const std::string& arn,
                        LogReader& reader);
absl::Status AddJob(const Arguments& arguments, Session& session, const std::string& arn,
                    LogReader& reader);

}  // namespace berth::cli
