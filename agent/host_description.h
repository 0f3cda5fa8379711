#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "agent/run.h"
#include "berth/agent/v1/messages.pb.h"

namespace berth::agent {

// What a Hello says of this machine. It fails if the options do not suit it.
absl::StatusOr<v1::Hello> DescribeHost(const HostOptions& options, int32_t enis,
                                       const std::vector<v1::Gpu>& gpus);

}  // namespace berth::agent
