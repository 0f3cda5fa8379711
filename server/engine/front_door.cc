#include "server/engine/front_door.h"

#include <chrono>
#include <utility>

namespace berth {
namespace {

// A call that awaits its answer. If all who could give one let go, it answers for them.
class OpenCall {
 public:
  OpenCall(Metrics& metrics, const Method& method, Wire wire, Reply reply)
      : metrics_(metrics), method_(method), wire_(wire), reply_(std::move(reply)) {}

  OpenCall(const OpenCall&) = delete;
  OpenCall& operator=(const OpenCall&) = delete;

  ~OpenCall() {
    if (reply_ == nullptr) return;
    Answer(absl::UnavailableError(
        "the server is stopping, and the call may or may not have taken effect; try again"));
  }

  void Answer(absl::StatusOr<MessagePtr> result) {
    metrics_.CountRequest(&method_, wire_, result.status().code());
    metrics_.ObserveRequest(method_, absl::FromChrono(std::chrono::steady_clock::now() - start_));
    std::exchange(reply_, nullptr)(std::move(result));
  }

 private:
  Metrics& metrics_;
  const Method& method_;
  const Wire wire_;
  Reply reply_;
  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace

void FrontDoor::Submit(const Method& method, Wire wire, CallerPtr caller, MessagePtr request,
                       Reply reply) {
  auto call = std::make_shared<OpenCall>(metrics_, method, wire, std::move(reply));
  if (engine_.overloaded()) {
    call->Answer(absl::ResourceExhaustedError("the server is overloaded; try again shortly"));
    return;
  }
  engine_.Post([&method, wire, caller = std::move(caller), request = std::move(request),
                call = std::move(call)](Engine& engine) {
    engine.Submit(
        method, wire, *request,
        [call](absl::StatusOr<MessagePtr> result) { call->Answer(std::move(result)); }, caller);
  });
}

void FrontDoor::CountRefusal(const Method* method, Wire wire, absl::StatusCode code) {
  metrics_.CountRequest(method, wire, code);
}

void FrontDoor::Deliver(StreamEvent event) {
  engine_.Post(
      [event = std::move(event)](Engine& engine) mutable { engine.Deliver(std::move(event)); });
}

}  // namespace berth
