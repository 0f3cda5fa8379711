#pragma once

#include <google/protobuf/descriptor.h>

#include "absl/status/statusor.h"
#include "server/api/access_rule.h"

namespace grpc {
class ServerContext;
}

namespace berth {

class Authenticator;

// Who has made a call, by its metadata. A refusal goes to the audit log.
absl::StatusOr<CallerPtr> IdentifyCall(const Authenticator& authenticator,
                                       const grpc::ServerContext& context,
                                       const google::protobuf::MethodDescriptor& method,
                                       const AccessRule& rule);

}  // namespace berth
