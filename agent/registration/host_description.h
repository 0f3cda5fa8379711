#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "agent/options.h"
#include "berth/agent/v1/messages.pb.h"

namespace berth::agent {

// Returns a Hello that describes this machine, or an error if the options do not fit the machine.
absl::StatusOr<v1::Hello> DescribeHost(const HostOptions& options, int32_t enis,
                                       const std::vector<v1::Gpu>& gpus);

}  // namespace berth::agent
