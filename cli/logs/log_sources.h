#pragma once

#include <string>

#include "cli/logs/log_reader.h"

// Which tasks make up the output of a task, a service or a job. Each function adds them to the
// reader and, with --follow, goes on until no more can come.
namespace berth::cli {

absl::Status AddTask(const Arguments& arguments, Session& session, const std::string& arn,
                     LogReader& reader);
absl::Status AddService(const Arguments& arguments, Session& session, const std::string& arn,
                        LogReader& reader);
absl::Status AddJob(const Arguments& arguments, Session& session, const std::string& arn,
                    LogReader& reader);

}  // namespace berth::cli
