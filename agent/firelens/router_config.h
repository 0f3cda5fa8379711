#pragma once

#include <map>
#include <string>

#include "absl/status/status.h"
#include "agent/core/task_spec.h"

// Pure functions that say what a FireLens router and the containers that log to it are given. The
// names, paths and ports are ECS's, on which stock images and users' own config files rely.
//
// Except where noted, the task must have a router, and firelens::ProblemsIn must find nothing.
namespace berth::agent {

// The folder of the router in which it makes its socket, and that socket's name.
inline constexpr char kRouterRunFolder[] = "/var/run";
inline constexpr char kRouterSocketName[] = "fluent.sock";

// Returns the path at which the router's stock image reads its config.
const char* RouterConfigPath(const TaskSpec& spec);

// Returns that config. It refers to secrets only by the names of variables. `instance_arn` and
// `host_id` are for the metadata that the router adds to each record.
std::string RouterConfig(const TaskSpec& spec, const std::string& instance_arn,
                         const std::string& host_id);

// Returns the tag of a container's records, by which the config chooses their output.
std::string RecordTag(const TaskSpec& spec, int index);

// Fails if the server has not sent the value of each of the secretOptions, as 0.1.0 does not.
absl::Status CheckRouterSecrets(const TaskSpec& spec);

// Returns the variables that FireLens adds to a container, if any: the secretOptions for the
// router, and the router's port for those that log to it. `router_address` is the router's on the
// bridge, and is empty if it has none. The task need not have a router.
std::map<std::string, std::string> FirelensVariables(const TaskSpec& spec, int index,
                                                     const std::string& router_address);

}  // namespace berth::agent
