#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "server/wires/dns/dns_zone.h"

namespace berth {

// Runs on the DNS server's thread, and must not block. It must reply before the server is
// destroyed.
using DnsResolver = std::function<void(absl::string_view query, DnsTransport, DnsReply)>;

// Serves DNS over UDP and TCP on one port, on a thread of its own, until it is destroyed.
class DnsServer {
 public:
  // Connections beyond this many are closed at once.
  static constexpr int kMaxConnections = 256;
  // The time that a connection has to send each query and to read its response.
  static constexpr int kExchangeTimeoutSeconds = 10;

  // `address` has passed ListensOnLoopback. Port 0 picks a free one.
  static absl::StatusOr<std::unique_ptr<DnsServer>> Start(absl::string_view address,
                                                          DnsResolver resolver);
  virtual ~DnsServer() = default;

  virtual int port() const = 0;
};

}  // namespace berth
