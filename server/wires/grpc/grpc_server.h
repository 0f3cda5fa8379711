#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "server/rpc/endpoint.h"
#include "server/rpc/stream.h"

namespace berth {

class Authenticator;
class Certificates;

// Serves the method tables over gRPC, on one thread of its own. Health and reflection, which tell
// nothing about the cluster, need no credentials.
class GrpcServer {
 public:
  static constexpr int kMaxRequestBytes = 4 << 20;

  struct Endpoints {
    const MethodTable& methods;
    Endpoint& calls;
    StreamEndpoint& streams;
    // This is null for a single server. If it is set, `calls` and `streams` get unverified callers,
    // since only the leader has the current access keys.
    StreamEndpoint* peers = nullptr;
  };

  // `address` is HOST:PORT; port 0 picks a free one. `certificates` is null for no TLS.
  static absl::StatusOr<std::unique_ptr<GrpcServer>> Start(const std::string& address,
                                                           const Endpoints& endpoints,
                                                           const Authenticator& authenticator,
                                                           const Certificates* certificates);

  // Closes the open streams, and waits until every call has been answered and every stream
  // released. Stop the engine first.
  virtual ~GrpcServer() = default;

  virtual int port() const = 0;
};

}  // namespace berth
