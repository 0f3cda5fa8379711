#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/strings/string_view.h"

namespace berth {

// An address that is written HOST:PORT, such as 127.0.0.1:7400 or [::1]:7400.
struct HostAndPort {
  // Returns nothing unless there is a host and a port from 0 to 65535. Spaces, commas, semicolons
  // and slashes are refused, so that a list or a URL does not pass for one address.
  static std::optional<HostAndPort> Parse(absl::string_view address);

  // Returns the host as a resolver takes it, which is without the brackets of an IPv6 address.
  std::string bare_host() const;

  std::string host;
  uint16_t port = 0;
};

// Returns `address` without its port, if it has one. It checks nothing.
absl::string_view HostOf(absl::string_view address);

}  // namespace berth
