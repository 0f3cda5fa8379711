#pragma once

#include <memory>

#include "base/http/http_server.h"
#include "server/api/stream.h"
#include "server/console/recorder.h"

namespace berth {

// The web console, on the HTTP server's thread:
//
//   GET /                      the page
//   GET /console/FILE          its styles and scripts
//   POST /console/api/METHOD   a method that changes nothing, with JSON in and out
//
// Each call goes through the endpoints as its caller, so the rules of access are theirs.
class Console {
 public:
  // Starts to record the history that its charts show.
  static std::unique_ptr<Console> Create(Endpoint& endpoint, StreamEndpoint& streams,
                                         EngineVisit visit);
  virtual ~Console() = default;

  // AWS's protocols also use the path "/".
  static bool Serves(const HttpRequest& request);

  virtual void Handle(const HttpRequest& request, CallerPtr caller, HttpResponder respond) = 0;
};

}  // namespace berth
