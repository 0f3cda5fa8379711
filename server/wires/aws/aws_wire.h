#pragma once

#include <optional>
#include <string>

#include "base/http/http_server.h"
#include "server/rpc/endpoint.h"

namespace berth {

class Authenticator;

// Serves ECS's and Batch's protocols from the method table, and the STS call that AWS tools make
// first. The references must outlive the handler.
HttpHandler AwsWireHandler(const MethodTable& methods, Endpoint& endpoint,
                           const Authenticator& authenticator, std::string account_id);

// Refuses a request unread, as its protocol would. Nothing if it is neither ECS's nor Batch's.
std::optional<HttpResponse> RefuseAwsCall(HttpRequest request, const absl::Status& why);

}  // namespace berth
