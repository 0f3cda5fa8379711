#pragma once

#include <optional>

#include "absl/strings/string_view.h"
#include "base/http/http_server.h"

namespace berth {

// Answers a request in AWS's query protocol, of which Berth serves only STS's GetCallerIdentity.
// Nothing if the request names no Action.
std::optional<HttpResponse> AnswerQueryProtocol(const HttpRequest& request,
                                                absl::string_view account_id,
                                                absl::string_view request_id);

}  // namespace berth
