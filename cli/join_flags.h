#pragma once

#include <vector>

#include "agent/run.h"
#include "cli/command.h"

// How `berth agent` and its kin find their server, and prove themselves to it.
namespace berth::cli {

// --server, --cluster and --join-token-file.
std::vector<Parameter> JoinFlags();

// Sets the servers, the cluster, the token, and what the environment says of TLS and keys.
absl::Status ChooseServer(const Arguments& arguments, agent::JoinOptions& join);

}  // namespace berth::cli
