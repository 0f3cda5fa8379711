#pragma once

#include <string>

#include "absl/strings/string_view.h"
#include "berth/v1/endpoints.pb.h"
#include "model/state.h"

namespace berth::discovery {

// Every DNS name is NAME.CLUSTER.berth, in lower case.
inline constexpr absl::string_view kDnsZone = "berth";

// Returns the addresses and names at which a ready task of a service is reached.
v1::Endpoint EndpointOf(const State& state, const Task& task);

}  // namespace berth::discovery
