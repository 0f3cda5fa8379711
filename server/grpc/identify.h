#pragma once

#include <google/protobuf/descriptor.h>

#include <string>

#include "absl/status/statusor.h"
#include "server/api/access_rule.h"

namespace grpc {
class ServerContext;
}

namespace berth {

class Authenticator;

// The client's IP:PORT.
std::string AddressOf(const grpc::ServerContext& context);

// Says who has made a call, by its metadata. A refusal goes to the audit log.
struct CallScreen {
  absl::StatusOr<CallerPtr> Identify(const grpc::ServerContext& context,
                                     const google::protobuf::MethodDescriptor& method,
                                     const AccessRule& rule) const;

  const Authenticator& authenticator;
  bool verifies;  // If not, credentials are passed on for the leader to verify.
};

}  // namespace berth
