#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/strings/string_view.h"

namespace berth {

using Ipv4 = uint32_t;  // In the host's byte order.

// Returns nothing unless `text` is like "10.80.0.4".
std::optional<Ipv4> ParseIpv4(absl::string_view text);
std::string FormatIpv4(Ipv4 address);

// Whether the text is meant as an address or a range of either version, even if it is not valid.
bool LooksLikeAddress(absl::string_view text);

}  // namespace berth
