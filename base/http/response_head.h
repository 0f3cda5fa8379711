#pragma once

#include <string>

#include "absl/time/time.h"
#include "base/http/http_server.h"

namespace berth {

// The status line and headers of `response`, with the blank line that ends them.
std::string ResponseHead(const HttpResponse& response, bool keep_alive, absl::Time now);

}  // namespace berth
