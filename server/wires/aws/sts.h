#pragma once

#include <optional>

#include "absl/strings/string_view.h"
#include "base/http/http_server.h"
#include "server/rpc/caller.h"

namespace berth {

// AWS's query protocol, of which Berth serves only STS's GetCallerIdentity.

// Nothing if the request names no Action.
std::optional<absl::string_view> QueryActionOf(const HttpRequest& request);

HttpResponse AnswerQuery(absl::string_view action, const Caller& caller,
                         absl::string_view account_id, absl::string_view request_id);

// For a caller who could not be identified.
HttpResponse RefuseQuery(const absl::Status& why, absl::string_view request_id);

}  // namespace berth
