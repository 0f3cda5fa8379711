#pragma once

#include <array>
#include <atomic>

#include "absl/container/flat_hash_set.h"
#include "base/mutex.h"
#include "server/engine/engine_thread.h"
#include "server/rpc/endpoint.h"
#include "server/rpc/stream.h"

namespace berth {

// Errors that a client may answer by trying again.
absl::Status Overloaded();
absl::Status Unanswered(absl::string_view why);

// Passes the wires' requests to the engine's thread, and refuses them when it is overloaded. Every
// call is answered and counted, even one that never reaches the engine.
class RequestQueue final : public Endpoint, public StreamEndpoint {
 public:
  // These limit the calls that have been taken and not yet answered.
  static constexpr size_t kMaxOpenCalls = 10'000;
  static constexpr size_t kMaxOpenCallBytes = size_t{64} << 20;
  // A cluster may have this many even then, so that a flood in one gets no other refused.
  static constexpr size_t kOpenCallsOfQuietFlow = 16;

  static constexpr const char* kStopping = "the server is stopping";

  // `ending` is the reason that a caller is given if the engine stops without answering it.
  RequestQueue(EngineThread& engine, RequestMetrics& metrics, const char* ending = kStopping)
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
  RequestMetrics& metrics_;
  const char* const ending_;
  std::atomic<size_t> open_calls_ = 0;
  std::array<std::atomic<size_t>, 1024> open_calls_by_flow_{};  // Flows rarely share an entry.
  std::atomic<size_t> open_call_bytes_ = 0;
  Mutex mutex_;
  // The streams whose first message still waits in the inbox. If one of them closes meanwhile, the
  // engine hears of neither the message nor the closing.
  absl::flat_hash_set<const StreamPeer*> pending_streams_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace berth
