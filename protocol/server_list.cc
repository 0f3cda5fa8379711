#include "protocol/server_list.h"

#include <grpcpp/support/channel_arguments.h>

#include <algorithm>
#include <cstdint>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/backoff.h"
#include "base/check.h"
#include "base/host_and_port.h"
#include "base/text.h"

namespace berth {
namespace {

constexpr Backoff kHandshakeTimeouts{.first = absl::Seconds(2), .longest = absl::Seconds(8)};

}  // namespace

absl::StatusOr<std::vector<std::string>> ParseServerList(absl::string_view field,
                                                         absl::string_view text) {
  const std::vector<absl::string_view> items = absl::StrSplit(text, ',');
  std::vector<std::string> servers;
  for (const absl::string_view item : items) {
    const std::string address(absl::StripAsciiWhitespace(item));
    if (!HostAndPort::Parse(address)) {
      return absl::InvalidArgumentError(absl::StrCat(
          field, ": ", Quote(address), items.size() > 1 ? " in " + Quote(text) : "",
          " is not HOST:PORT, such as 127.0.0.1:7400; put one comma between two servers"));
    }
    if (std::ranges::count(servers, address) == 0) servers.push_back(address);
  }
  return servers;
}

ServerRing::ServerRing(std::vector<std::string> servers, size_t first)
    : servers_(std::move(servers)), index_(first) {
  BERTH_CHECK(!servers_.empty());
  index_ %= servers_.size();
}

void ServerRing::Advance() {
  index_ = (index_ + 1) % servers_.size();
  ++failures_;
}

std::optional<absl::Duration> ServerRing::handshake_timeout() const {
  if (!has_several()) return std::nullopt;
  return kHandshakeTimeouts.Delay(static_cast<int64_t>(failures_ / servers_.size()));
}

std::shared_ptr<grpc::Channel> ServerRing::Open(const ChannelSecurity& security,
                                                grpc::ChannelArguments& arguments) const {
  if (const std::optional<absl::Duration> timeout = handshake_timeout()) {
    // Despite its name, this argument is the time that gRPC allows for connecting: TCP, TLS and the
    // first frame of HTTP/2.
    arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS,
                     static_cast<int>(absl::ToInt64Milliseconds(*timeout)));
  }
  return OpenChannel(current(), security, arguments);
}

}  // namespace berth
