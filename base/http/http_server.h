#pragma once

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "base/http/tls.h"

namespace berth {

using HttpHeaders = std::vector<std::pair<std::string, std::string>>;

struct HttpRequest {
  // Returns the first header with this name, ignoring case, or an empty view if there is none.
  absl::string_view Header(absl::string_view name) const;

  std::string method;
  std::string path;
  std::string query;  // The text after the "?", not decoded.
  HttpHeaders headers;
  std::string body;
  std::string address;         // The client's IP:PORT.
  std::string server_address;  // The IP:PORT that the client connected to.
};

struct HttpResponse {
  int status = 200;
  std::string content_type = "text/plain; charset=utf-8";
  HttpHeaders headers;
  std::string body;
};

// Sends the response. Call it once, from any thread; it is harmless after the server has gone.
using HttpResponder = std::function<void(HttpResponse)>;

// Runs on the HTTP server's thread, and must not block.
using HttpHandler = std::function<void(HttpRequest, HttpResponder)>;

// A client that exceeds a limit gets a 4xx that names it. An idle connection is just closed.
struct HttpLimits {
  size_t max_header_bytes = size_t{32} * 1024;
  size_t max_body_bytes = size_t{1024} * 1024;
  // The server lowers this to half of the process's limit on open files, if that is less.
  int max_connections = 4096;
  // The time allowed from a request's first byte to its last.
  absl::Duration request_timeout = absl::Seconds(30);
  // The time allowed between requests, and for a handler to respond.
  absl::Duration idle_timeout = absl::Seconds(120);
};

// An HTTP/1.1 server with keep-alive, on one thread of its own. Destroying it closes every
// connection.
class HttpServer {
 public:
  // `address` is HOST:PORT; port 0 picks a free one. With `tls` it serves only HTTPS.
  static absl::StatusOr<std::unique_ptr<HttpServer>> Start(absl::string_view address,
                                                           HttpHandler handler,
                                                           const HttpLimits& limits = {},
                                                           TlsSource tls = nullptr);
  virtual ~HttpServer() = default;

  virtual int port() const = 0;
};

}  // namespace berth
