#include "server/config/listen_address.h"

#include <arpa/inet.h>
#include <unistd.h>

#include <climits>

#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "base/text.h"
#include "server/rpc/errors.h"

namespace berth {
namespace {

bool IsWildcard(absl::string_view host) { return host == "0.0.0.0" || host == "[::]"; }

}  // namespace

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
  const std::optional<HostAndPort> parsed = HostAndPort::Parse(address);
  const std::optional<bool> loopback = parsed ? IsLoopback(parsed->host) : std::nullopt;
  if (!loopback) {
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

std::string Dialable(absl::string_view address) {
  char host[HOST_NAME_MAX + 1] = {};
  if (!IsWildcard(HostOf(address)) || gethostname(host, HOST_NAME_MAX) != 0)
    return std::string(address);
  return absl::StrCat(host, address.substr(HostOf(address).size()));
}

absl::Status CheckDialable(absl::string_view field, absl::string_view address,
                           absl::string_view example) {
  const std::optional<HostAndPort> parsed = HostAndPort::Parse(address);
  if (parsed && parsed->port != 0 && !IsWildcard(parsed->host)) return absl::OkStatus();
  return InvalidParameter(field, Quote(address),
                          " is not valid; give the HOST:PORT that other machines ",
                          "can dial, such as ", example);
}

}  // namespace berth
