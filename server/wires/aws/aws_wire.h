#pragma once

#include <optional>
#include <span>
#include <string>

#include "base/http/http_server.h"
#include "server/rpc/endpoint.h"
#include "server/wires/aws/services.h"

namespace berth {

class Authenticator;

// Returns a handler that serves `services` from the method table, each by its own protocol. The
// references must outlive the handler, and `services` must also outlive its replies.
HttpHandler AwsWireHandler(const MethodTable& methods, Endpoint& endpoint,
                           const Authenticator& authenticator, std::string account_id,
                           std::span<const AwsService> services = AwsServices());

// Refuses a request without reading its body, in the error shape of its service. It returns nothing
// if the request is for no service, or if that service has no error for `why`.
std::optional<HttpResponse> RefuseAwsCall(const HttpRequest& request, const absl::Status& why);

}  // namespace berth
