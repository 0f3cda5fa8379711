#pragma once

#include <memory>

#include "base/http/http_server.h"
#include "server/rpc/stream.h"
#include "server/wires/console/recorder.h"

namespace berth {

// The web console, on the HTTP server's thread:
//
//   GET /                      the page
//   GET /console/FILE          its styles and scripts
//   POST /console/api/METHOD   a method that changes nothing, with JSON in and out
//
// Each call is submitted to the endpoints with its caller's identity, so the usual access rules
// apply.
class Console {
 public:
  // Creates the console, and starts recording the history that its charts show.
  static std::unique_ptr<Console> Create(const MethodTable& methods, Endpoint& endpoint,
                                         StreamEndpoint& streams, EngineExecutor visit);
  virtual ~Console() = default;

  // Whether `request` is for the console. The path is not enough, since AWS's protocols also use
  // "/".
  static bool Serves(const HttpRequest& request);

  virtual void Handle(const HttpRequest& request, CallerPtr caller, HttpResponder respond) = 0;
};

}  // namespace berth
