#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace berth::agent {

// Docker chooses dynamic host ports from the range in this file.
inline constexpr char kEphemeralRangeFile[] = "/proc/sys/net/ipv4/ip_local_port_range";

// Returns the "HostPort" that lets Docker choose a port, but not one that is `booked` for a
// container that has yet to bind it. That is the widest such part of the host's range, as
// "FIRST-LAST". It is empty if none of the range will do, and also if all of it will, because older
// engines try another port after a failure only when they were given no range. `ephemeral_range` is
// the text of kEphemeralRangeFile, or empty for Linux's default.
std::string DynamicPortRange(absl::string_view ephemeral_range, std::vector<int32_t> booked);

}  // namespace berth::agent
