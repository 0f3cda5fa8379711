#pragma once

#include <filesystem>
#include <optional>

#include "absl/status/status.h"
#include "absl/time/time.h"

// Interruption notices reach a running agent as a file in its state folder, which it removes.
namespace berth::agent {

// How often an agent checks for a notice.
inline constexpr absl::Duration kNoticePollInterval = absl::Milliseconds(250);

// Says that the host will be taken away at `time`, and waits until the agent has taken the notice.
absl::Status SendInterruptionNotice(const std::filesystem::path& state_dir, absl::Time time);

// Removes the waiting notice, if there is one, and returns its time.
std::optional<absl::Time> TakeInterruptionNotice(const std::filesystem::path& state_dir);

}  // namespace berth::agent
