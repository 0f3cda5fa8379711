#pragma once

#include <array>

#include "absl/strings/string_view.h"

// What an agent may be too old to do. It names those that it has in its Hello. Protobuf drops what
// a reader does not know without a word, so a new part of an assignment that a task cannot do
// without needs a name here, and a line in model/agent_needs.cc.
namespace berth {

// It answers an InventoryRequest.
inline constexpr absl::string_view kInventoryFeature = "inventory";
// It gives containers their secrets and registry credentials.
inline constexpr absl::string_view kSecretsFeature = "secrets";
// It answers an ExecOrder.
inline constexpr absl::string_view kExecFeature = "exec";

inline constexpr std::array kAgentFeatures{kInventoryFeature, kSecretsFeature, kExecFeature};

}  // namespace berth
