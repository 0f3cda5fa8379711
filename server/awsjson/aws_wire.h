#pragma once

#include <string>

#include "base/http/http_server.h"
#include "server/api/endpoint.h"

namespace berth {

// Serves ECS's and Batch's protocols from the method table, and the STS call that AWS tools make
// first. `endpoint` must outlive the handler.
HttpHandler AwsWireHandler(Endpoint& endpoint, std::string account_id);

}  // namespace berth
