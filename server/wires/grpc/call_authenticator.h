#pragma once

#include <google/protobuf/descriptor.h>

#include <string>

#include "absl/status/statusor.h"
#include "server/rpc/access_rule.h"

namespace grpc {
class ServerContext;
}

namespace berth {

class Authenticator;

// Returns the client's IP:PORT.
std::string AddressOf(const grpc::ServerContext& context);

// Identifies the caller of a gRPC call from its metadata. Refusals are written to the audit log.
struct CallAuthenticator {
  absl::StatusOr<CallerPtr> Identify(const grpc::ServerContext& context, absl::string_view method,
                                     const AccessRule& rule) const;

  const Authenticator& authenticator;
  bool verifies;               // If false, the credentials are passed on for the leader to verify.
  std::string server_address;  // The HOST:PORT that the server listens on.
};

}  // namespace berth
