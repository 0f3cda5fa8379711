#pragma once

#include <array>

#include "absl/strings/string_view.h"

// Names in a Hello's `features`. A task that depends on one is placed only where the agent has
// named it, since an agent without it would run the task and enforce nothing.
namespace berth {

inline constexpr absl::string_view kSecurityGroupsFeature = "security-groups";
inline constexpr absl::string_view kEphemeralStorageFeature = "ephemeral-storage";
inline constexpr absl::string_view kFirelensFeature = "firelens";

// No task depends on this one. It says that the agent answers a Prefetch.
inline constexpr absl::string_view kPrefetchFeature = "prefetch";

// The agent applies an assignment's overrides, and takes assignments in pieces. Every task could
// depend on that, so an agent that does not name it is refused.
inline constexpr absl::string_view kOverridesFeature = "overrides";

// The features that an instance's record keeps.
inline constexpr std::array kAgentFeatures{kSecurityGroupsFeature, kEphemeralStorageFeature,
                                           kFirelensFeature, kPrefetchFeature};

}  // namespace berth
