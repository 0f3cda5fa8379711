#pragma once

#include <string>
#include <vector>

// Parts of requests and configs, each written as the inside of a YAML map.
namespace berth {

// The last part of an ARN.
std::string IdIn(const std::string& arn);

// A container's requirement for this many GPUs, and a launch's subnets.
std::string Gpus(const std::string& value);
std::string InSubnets(const std::string& ids);

// "environment: [...]" from "RUN=60 EXIT=1".
std::string Behaves(const std::string& variables);

inline constexpr const char* kChecked = "healthCheck: {command: [CMD, ok]}";
inline constexpr const char* kPort80 = "portMappings: [{containerPort: 80, hostPort: 80}]";

// "tags: [...]" from "drain=keep gate=false". A "+" in a value stands for a space.
std::string BerthTags(const std::string& tags);

// "deploymentConfiguration: {...}".
std::string Limits(int min_percent, int max_percent, const std::string& more = "");

// One entry of `instanceGroups`, with the exec driver, and the config that has these entries.
std::string ExecGroup(const std::string& name, const std::string& fields);
std::string Groups(const std::vector<std::string>& groups);

// "capacityProviderStrategy: [...]" from "a, base: 2, weight: 1" and the like.
std::string Strategy(const std::vector<std::string>& items);

// A job's container's resourceRequirements, from "VCPU=2 GPU=1".
std::string Needs(const std::string& amounts);
// Parts of a job's submission.
std::string ArrayOf(int size);
std::string DependsOn(const std::string& job, const std::string& type = "");
std::string Tries(int attempts, const std::string& rules = "");
std::string TimeLimit(int seconds);

}  // namespace berth
