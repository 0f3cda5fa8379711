#pragma once

#include <string>
#include <vector>

#include "berth/v1/explanation.pb.h"
#include "cli/client/api_client.h"
#include "cli/framework/command.h"

namespace berth::cli {

// Waits until all the tasks have stopped, even across restarts of the server. It prints progress on
// standard error and, for a single task, its output. It returns the first non-zero exit code of
// `container` or, if that is empty, of the essential containers. A signal ends the wait and leaves
// the tasks running. The reason why tasks wait is printed whenever it differs from the last one,
// starting from `already_shown`.
CommandResult WaitForTasks(const Arguments& arguments, ApiClient& client,
                           const std::vector<std::string>& ids, const std::string& container,
                           const v1::Explanation& already_shown);

}  // namespace berth::cli
