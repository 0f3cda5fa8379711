#pragma once

#include "server/api/endpoint.h"
#include "server/api/stream.h"
#include "server/engine/engine_thread.h"
#include "server/metrics/metrics.h"

namespace berth {

// Where both wires hand their requests to the engine's thread. Every call is answered and counted,
// also one that the engine never gets to.
class FrontDoor final : public Endpoint, public StreamEndpoint {
 public:
  FrontDoor(EngineThread& engine, Metrics& metrics) : engine_(engine), metrics_(metrics) {}

  void Submit(const Method& method, Wire wire, CallerPtr caller, MessagePtr request,
              Reply reply) override;
  void CountRefusal(const Method* method, Wire wire, absl::StatusCode code) override;
  void Deliver(StreamEvent event) override;

 private:
  EngineThread& engine_;
  Metrics& metrics_;
};

}  // namespace berth
