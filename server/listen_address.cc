#include "server/listen_address.h"

#include <arpa/inet.h>

#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "base/text.h"
#include "server/api/errors.h"

namespace berth {

absl::string_view HostOf(absl::string_view address) {
  return address.substr(0, address.rfind(':'));
}

std::optional<bool> IsLoopback(absl::string_view host) {
  if (host == "localhost") return true;
  if (absl::ConsumePrefix(&host, "[") && absl::ConsumeSuffix(&host, "]")) {
    in6_addr address{};
    if (inet_pton(AF_INET6, std::string(host).c_str(), &address) != 1) return std::nullopt;
    return IN6_IS_ADDR_LOOPBACK(&address);
  }
  in_addr address{};
  if (inet_pton(AF_INET, std::string(host).c_str(), &address) != 1) return std::nullopt;
  return ntohl(address.s_addr) >> 24 == 127;
}

absl::StatusOr<bool> ListensOnLoopback(absl::string_view flag, absl::string_view address) {
  const absl::string_view host = HostOf(address);
  const std::optional<bool> loopback = IsLoopback(host);
  uint32_t port = 0;
  if (!loopback || host.size() == address.size() ||
      !absl::SimpleAtoi(address.substr(host.size() + 1), &port) || port > 65535) {
    return InvalidParameter(flag, Quote(address), " is not valid; give an IP address and a port, ",
                            "such as 127.0.0.1:7400");
  }
  return *loopback;
}

std::string WithPort(absl::string_view address, int port) {
  return absl::StrCat(HostOf(address), ":", port);
}

std::string FromThisMachine(absl::string_view address) {
  return absl::StrReplaceAll(address, {{"0.0.0.0:", "127.0.0.1:"}, {"[::]:", "[::1]:"}});
}

}  // namespace berth
