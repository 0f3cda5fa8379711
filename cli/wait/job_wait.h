#pragma once

#include <string>

#include "cli/client/api_client.h"
#include "cli/framework/command.h"

namespace berth::cli {

// Waits until a job has ended, even across restarts of the server. It prints progress on standard
// error and, unless the job is an array, the output of each attempt. It returns 0 if the job
// succeeded, and otherwise the failed container's exit code or kNoContainerCode. A signal ends the
// wait and leaves the job running.
CommandResult WaitForJob(const Arguments& arguments, ApiClient& client, const std::string& id);

}  // namespace berth::cli
