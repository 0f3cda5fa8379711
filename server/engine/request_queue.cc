#include "server/engine/request_queue.h"

#include <chrono>
#include <utility>

#include "absl/strings/str_cat.h"

namespace berth {
namespace {

using Steady = std::chrono::steady_clock;

// A request can be a hundred times larger in memory than on the wire, but measuring that is slow.
size_t MemoryOf(const google::protobuf::Message& request) {
  constexpr size_t kSmall = 1024;
  const size_t encoded = request.ByteSizeLong();
  return encoded <= kSmall ? encoded : request.SpaceUsedLong();
}

// Only a stream's first message may be in kHellos or kCalls.
EngineThread::Lane LaneOf(const StreamEvent& event) {
  if (event.type != StreamEvent::kMessage) return EngineThread::kEvents;
  if (!event.method->descriptor->client_streaming()) return EngineThread::kCalls;
  const auto classify = event.method->options.classify;
  const MessageClass kind =
      classify != nullptr ? classify(*event.message) : MessageClass::kOrdinary;
  if (kind == MessageClass::kHeartbeat) return EngineThread::kHeartbeats;
  return kind == MessageClass::kGreeting ? EngineThread::kHellos : EngineThread::kEvents;
}

void DeliverTo(StreamEvent event, Engine& engine) {
  if (event.type == StreamEvent::kMessage) event.peer->OnTaken();
  engine.Deliver(std::move(event));
}

}  // namespace

absl::Status Overloaded() {
  return absl::ResourceExhaustedError("the server is overloaded; try again shortly");
}

absl::Status Unanswered(absl::string_view why) {
  return absl::UnavailableError(
      absl::StrCat(why, ", and the call may or may not have taken effect; try again"));
}

// A call that awaits its answer. If it is destroyed without one, it tells its caller to try again.
class RequestQueue::OpenCall {
 public:
  OpenCall(RequestQueue& requests, const Method& method, Wire wire, size_t bytes,
           std::atomic<size_t>& of_flow, Reply reply)
      : requests_(requests),
        method_(method),
        wire_(wire),
        bytes_(bytes),
        of_flow_(of_flow),
        reply_(std::move(reply)) {
    ++of_flow_;
    ++requests_.open_calls_;
    requests_.open_call_bytes_ += bytes_;
  }

  OpenCall(const OpenCall&) = delete;
  OpenCall& operator=(const OpenCall&) = delete;

  ~OpenCall() {
    if (reply_ == nullptr) return;
    Answer(Unanswered(requests_.ending_));
  }

  void Answer(absl::StatusOr<MessagePtr> result) {
    --of_flow_;
    --requests_.open_calls_;
    requests_.open_call_bytes_ -= bytes_;
    requests_.metrics_.CountRequest(&method_, wire_, result.status().code());
    requests_.metrics_.ObserveRequest(method_, absl::FromChrono(Steady::now() - start_));
    std::exchange(reply_, nullptr)(std::move(result));
  }

 private:
  RequestQueue& requests_;
  const Method& method_;
  const Wire wire_;
  const size_t bytes_;
  std::atomic<size_t>& of_flow_;
  Reply reply_;
  const Steady::time_point start_ = Steady::now();
};

void RequestQueue::Submit(const Method& method, Wire wire, CallerPtr caller, MessagePtr request,
                          Reply reply) {
  const size_t flow = FlowOf(method, *request);
  std::atomic<size_t>& of_flow = open_calls_by_flow_[flow % open_calls_by_flow_.size()];
  // The new call is not counted here, so that even the largest request is taken by an idle server.
  const bool full = (open_calls_ >= kMaxOpenCalls && of_flow >= kOpenCallsOfQuietFlow) ||
                    open_call_bytes_ >= kMaxOpenCallBytes ||
                    engine_.Overloaded(EngineThread::kCalls, flow);
  auto call = std::make_shared<OpenCall>(*this, method, wire, full ? 0 : MemoryOf(*request),
                                         of_flow, std::move(reply));
  if (full) return call->Answer(Overloaded());
  engine_.Post(
      [&method, wire, caller = std::move(caller), request = std::move(request),
       call = std::move(call)](Engine& engine) {
        engine.Submit(
            method, wire, *request,
            [call](absl::StatusOr<MessagePtr> result) { call->Answer(std::move(result)); }, caller);
      },
      EngineThread::kCalls, flow);
}

void RequestQueue::CountRefusal(const Method* method, Wire wire, absl::StatusCode code) {
  metrics_.CountRequest(method, wire, code);
}

void RequestQueue::Deliver(StreamEvent event) {
  if (event.type == StreamEvent::kClosed && RemovePendingStream(*event.peer)) return;
  const EngineThread::Lane lane = LaneOf(event);
  if (lane == EngineThread::kHellos || lane == EngineThread::kCalls) {
    return PostFirstMessage(std::move(event), lane);
  }
  engine_.Post(
      [event = std::move(event)](Engine& engine) mutable { DeliverTo(std::move(event), engine); },
      lane);
}

void RequestQueue::PostFirstMessage(StreamEvent first, EngineThread::Lane lane) {
  {
    const MutexLock lock(mutex_);
    pending_streams_.insert(first.peer.get());
  }
  if (engine_.Overloaded(lane)) return first.peer->Close(Overloaded());
  const Steady::time_point deadline = Steady::now() + EngineThread::kMaxWait;
  engine_.Post(
      [this, deadline, first = std::move(first)](Engine& engine) mutable {
        // An agent whose welcome came too late would dial again, and the work would be wasted.
        if (Steady::now() > deadline) return first.peer->Close(Overloaded());
        if (RemovePendingStream(*first.peer)) DeliverTo(std::move(first), engine);
      },
      lane);
}

bool RequestQueue::RemovePendingStream(const StreamPeer& peer) {
  const MutexLock lock(mutex_);
  return pending_streams_.erase(&peer) > 0;
}

}  // namespace berth
