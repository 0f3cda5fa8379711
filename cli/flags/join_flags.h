#pragma once

#include <vector>

#include "agent/options.h"
#include "cli/framework/command.h"

// The flags that tell `berth agent`, `fleet` and `doctor` where the server is and how to
// authenticate.
namespace berth::cli {

// --server, --cluster and --join-token-file.
std::vector<Parameter> JoinFlags();

// Sets the servers, the cluster and the join token from the flags, and the TLS settings and access
// key from the environment.
absl::Status SetServerOptions(const Arguments& arguments, agent::JoinOptions& join);

}  // namespace berth::cli
