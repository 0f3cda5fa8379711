#pragma once

#include <functional>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"

// HTTP over a Unix socket. These block, and any thread may call them.
namespace berth::agent {

struct HttpRequest {
  const char* method = "GET";
  std::string target;  // The path and the query, escaped.
  std::string body;
  const char* content_type = "application/json";
  std::vector<std::string> headers;
  // How long the other side may stay silent, before its answer begins and after.
  absl::Duration answer_timeout = absl::Minutes(2);
  absl::Duration idle_timeout = absl::Minutes(2);
  // If set, takes the body of a successful response as it arrives, beginning with an empty piece.
  // Returning false abandons the request.
  std::function<bool(absl::string_view)> on_body;
};

struct HttpResponse {
  long code = 0;
  std::string body;
};

// Returns UNAVAILABLE if the connection failed or broke, DEADLINE_EXCEEDED after a timeout, and
// CANCELLED if the request was stopped or abandoned.
absl::StatusOr<HttpResponse> SendHttpRequest(const std::string& socket_path,
                                             const HttpRequest& request,
                                             const std::stop_token& stop);

// Escapes a query value. For a part of a path, pass the delimiters to keep as `also_keep`.
std::string UrlEscape(absl::string_view text, absl::string_view also_keep = "");

}  // namespace berth::agent
