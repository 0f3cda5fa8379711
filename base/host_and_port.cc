#include "base/host_and_port.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"

namespace berth {

std::optional<HostAndPort> HostAndPort::Parse(absl::string_view address) {
  const absl::string_view host = HostOf(address);
  uint32_t port = 0;
  if (host.empty() || host == address || host.find_first_of(",;/") != host.npos ||
      !std::ranges::all_of(address, absl::ascii_isgraph) ||
      !absl::SimpleAtoi(address.substr(host.size() + 1), &port) || port > UINT16_MAX) {
    return std::nullopt;
  }
  return HostAndPort{std::string(host), static_cast<uint16_t>(port)};
}

std::string HostAndPort::bare_host() const {
  return std::string(absl::StripSuffix(absl::StripPrefix(host, "["), "]"));
}

absl::string_view HostOf(absl::string_view address) {
  return absl::EndsWith(address, "]") ? address : address.substr(0, address.rfind(':'));
}

}  // namespace berth
