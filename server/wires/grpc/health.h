#pragma once

#include <set>
#include <string>

#include "server/rpc/stream.h"

namespace berth {

// Serves one method of grpc.health.v1.Health as a stream. A service counts as healthy for as long
// as the port is open. gRPC's built-in health service is not used, because it starts threads that
// take over the reading of the sockets, which costs every call a switch of threads.
class HealthMethod final : public StreamEndpoint {
 public:
  enum Which { kCheck, kWatch };

  explicit HealthMethod(Which which);

  const StreamMethod& method() const { return method_; }

  // Call before serving.
  void AddService(const std::string& name) { services_.insert(name); }

  void Deliver(StreamEvent event) override;

 private:
  const Which which_;
  StreamMethod method_{};
  std::set<std::string> services_{""};  // The empty name means the whole server.
};

}  // namespace berth
