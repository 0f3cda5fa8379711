#pragma once

#include <initializer_list>
#include <string>
#include <vector>

#include "agent/run.h"
#include "cli/command.h"

// The flags that describe a host, and the agent's options that they come to.
namespace berth::cli {

using Parameters = std::vector<Parameter>;

// What EC2 gives a Spot Instance.
inline constexpr absl::Duration kUsualNotice = absl::Minutes(2);

// An environment variable; empty if it is not set.
std::string Variable(const char* name);

// Where this user's state of that name is kept by default.
std::string StateFolder(absl::string_view name);
Parameter StateDirFlag();

// The groups in their order, and then the flags for logging.
Parameters DaemonParameters(std::initializer_list<Parameters> groups);

// `enis_variable` stands in for --enis.
Parameters IdentityFlags(std::string enis_variable = "");
agent::JoinOptions Identity(const Arguments& arguments);

Parameters HostFlags();
// Requires IdentityFlags too. The server is not set.
absl::StatusOr<agent::HostOptions> Host(const Arguments& arguments, std::string state_dir);

// All those of `berth agent`.
Parameters AgentFlags();

}  // namespace berth::cli
