#pragma once

#include <atomic>
#include <mutex>

#include "absl/container/flat_hash_set.h"
#include "server/engine/engine_thread.h"
#include "server/metrics/metrics.h"
#include "server/rpc/endpoint.h"
#include "server/rpc/stream.h"

namespace berth {

// Errors that a client may answer by trying again.
absl::Status Overloaded();
absl::Status Unanswered(absl::string_view why);

// Where both wires hand their requests to the engine's thread, and where overload is refused. Every
// call is answered and counted, also one that the engine never gets to.
class RequestQueue final : public Endpoint, public StreamEndpoint {
 public:
  // Of the calls that have been taken and not yet answered.
  static constexpr size_t kMaxOpenCalls = 10'000;
  static constexpr size_t kMaxOpenCallBytes = size_t{64} << 20;

  static constexpr const char* kStopping = "the server is stopping";

  // `ending` tells a caller why the engine has let go of its call.
  RequestQueue(EngineThread& engine, Metrics& metrics, const char* ending = kStopping)
      : engine_(engine), metrics_(metrics), ending_(ending) {}

  void Submit(const Method& method, Wire wire, CallerPtr caller, MessagePtr request,
              Reply reply) override;
  void CountRefusal(const Method* method, Wire wire, absl::StatusCode code) override;
  void Deliver(StreamEvent event) override;

 private:
  class OpenCall;

  void PostFirstMessage(StreamEvent first, EngineThread::Lane lane);
  // Returns whether the peer was one of `pending_streams_`.
  bool RemovePendingStream(const StreamPeer& peer);

  EngineThread& engine_;
  Metrics& metrics_;
  const char* const ending_;
  std::atomic<size_t> open_calls_ = 0;
  std::atomic<size_t> open_call_bytes_ = 0;
  std::mutex mutex_;
  // Streams whose first message the engine has not been given. If one ends, it is told of neither.
  absl::flat_hash_set<const StreamPeer*> pending_streams_;
};

}  // namespace berth
