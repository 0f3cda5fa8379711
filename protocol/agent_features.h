#pragma once

#include <array>

#include "absl/strings/string_view.h"

// These are the features that an agent may lack. An agent lists the ones that it has in its Hello.
// Protobuf silently drops fields that a reader does not know, so a new part of an assignment that a
// task cannot do without needs a name here and a line in model/agent_needs.cc.
namespace berth {

// The agent answers an InventoryRequest.
inline constexpr absl::string_view kInventoryFeature = "inventory";
// The agent gives containers their secrets and registry credentials.
inline constexpr absl::string_view kSecretsFeature = "secrets";
// The agent answers an ExecOrder.
inline constexpr absl::string_view kExecFeature = "exec";

inline constexpr std::array kAgentFeatures{kInventoryFeature, kSecretsFeature, kExecFeature};

}  // namespace berth
