#pragma once

#include <initializer_list>
#include <string>
#include <vector>

#include "agent/options.h"
#include "cli/framework/command.h"

// The flags that describe a host, and the functions that turn them into the agent's options.
namespace berth::cli {

using Parameters = std::vector<Parameter>;

// This is the notice that EC2 gives before it reclaims a Spot Instance.
inline constexpr absl::Duration kDefaultInterruptionNotice = absl::Minutes(2);

// Returns the value of an environment variable, or "" if it is not set.
std::string GetEnv(const char* name);

// Returns the current user's default folder for the state of `name`, such as "agent".
std::string StateFolder(absl::string_view name);
Parameter StateDirFlag();

// Concatenates `groups`, and appends the flags for logging.
Parameters WithLogFlags(std::initializer_list<Parameters> groups);

// `enis_variable` names the environment variable that is read if --enis is absent.
Parameters IdentityFlags(std::string enis_variable = "");
agent::JoinOptions JoinOptionsFrom(const Arguments& arguments);

Parameters HostFlags();
// The command must have both HostFlags and IdentityFlags. The result names no server.
absl::StatusOr<agent::HostOptions> HostOptionsFrom(const Arguments& arguments,
                                                   std::string state_dir);

// Returns all the flags of `berth agent`.
Parameters AgentFlags();

}  // namespace berth::cli
