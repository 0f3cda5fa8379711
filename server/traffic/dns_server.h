#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "server/traffic/dns_zone.h"

namespace berth {

// Serves a zone over UDP and TCP on one port, on a thread of its own, until it is destroyed.
class DnsServer {
 public:
  // Further connections are closed at once.
  static constexpr int kMaxConnections = 256;
  // For each query on a connection to arrive, and its response to be taken.
  static constexpr int kExchangeTimeoutSeconds = 10;

  // `address` has passed ListensOnLoopback. Port 0 picks a free one.
  static absl::StatusOr<std::unique_ptr<DnsServer>> Start(absl::string_view address, DnsZone zone);
  virtual ~DnsServer() = default;

  virtual int port() const = 0;
};

}  // namespace berth
