#pragma once

#include "absl/time/time.h"
#include "server/rpc/method.h"

namespace berth {

// Where a wire sends its calls. Any thread may use it.
class Endpoint {
 public:
  virtual ~Endpoint() = default;

  // Checks and runs a request, and counts it in the metrics. It does not block.
  virtual void Submit(const Method& method, Wire wire, CallerPtr caller, MessagePtr request,
                      Reply reply) = 0;

  // Counts a request that the wire refused by itself. `method` is null if the request named no
  // method that exists.
  virtual void CountRefusal(const Method* method, Wire wire, absl::StatusCode code) = 0;
};

// Hears of each request that is answered. Any thread may use it.
class RequestMetrics {
 public:
  virtual ~RequestMetrics() = default;

  // `method` is null if the request named no method that exists.
  virtual void CountRequest(const Method* method, Wire wire, absl::StatusCode code) = 0;
  virtual void ObserveRequest(const Method& method, absl::Duration took) = 0;
};

}  // namespace berth
