#pragma once

#include <string>
#include <vector>

#include "agent/options.h"
#include "berth/agent/v1/messages.pb.h"

// What real and simulated hosts have in common when they register.
namespace berth::agent {

// Returns 32 random hexadecimal digits.
std::string NewInstanceId();

// A Hello with the cluster, the GPUs, the attributes, the reserved ports and the agent's version.
// An attribute in `join` replaces a built-in one of the same name.
v1::Hello BasicHello(const JoinOptions& join, const std::vector<v1::Gpu>& gpus);

}  // namespace berth::agent
