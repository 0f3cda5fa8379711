#include "server/ha/local_leader.h"

#include <algorithm>
#include <utility>

namespace berth {
namespace {

absl::Status SteppedDown() { return NoLeader("the leader has stepped down"); }

// This is not a NoLeader error, because the stream's earlier messages may have taken effect.
absl::Status LeadershipEnded() {
  return absl::UnavailableError("the leader has stepped down; try again");
}

class LeasedPeer final : public StreamPeer {
 public:
  LeasedPeer(StreamPeerPtr peer, LocalLeader::IsCurrent is_current)
      : peer_(std::move(peer)), is_current_(std::move(is_current)) {}

  void Send(const google::protobuf::Message& message) override {
    if (is_current_()) return peer_->Send(message);
    peer_->Close(LeadershipEnded());
  }
  void Close(const absl::Status& status) override {
    peer_->Close(is_current_() ? status : LeadershipEnded());
  }
  void OnTaken() override { peer_->OnTaken(); }

 private:
  const StreamPeerPtr peer_;
  const LocalLeader::IsCurrent is_current_;
};

}  // namespace

LocalLeader::LocalLeader(std::shared_ptr<Backend> term, IsCurrent is_current,
                         const Authenticator& authenticator, const MembershipView& view)
    : term_(std::move(term)),
      is_current_(std::move(is_current)),
      authenticator_(authenticator),
      view_(view),
      http_("berth-pages", std::bind_front(&LocalLeader::Serve, this)),
      dns_("berth-answers", std::bind_front(&LocalLeader::Serve, this)) {}

void LocalLeader::Dispatch(RoutedRequest routed) {
  if (std::holds_alternative<RoutedHttp>(routed)) return http_.Dispatch(std::move(routed));
  if (std::holds_alternative<RoutedDns>(routed)) return dns_.Dispatch(std::move(routed));
  Serve(std::move(routed));
}

void LocalLeader::Serve(RoutedRequest routed) {
  if (!open() && !std::holds_alternative<StreamEvent>(routed))
    return Refuse(std::move(routed), SteppedDown());
  std::visit(OverloadSet{[this](RoutedCall& call) { Submit(std::move(call)); },
                         [this](StreamEvent& event) { Deliver(std::move(event)); },
                         [this](RoutedHttp& http) {
                           term_->Serve(std::move(http.request), std::move(http.respond));
                         },
                         [this](RoutedDns& dns) {
                           term_->Resolve(dns.query, dns.transport, std::move(dns.reply));
                         }},
             routed);
}

void LocalLeader::Close() {
  const MutexLock lock(streams_mutex_);
  closed_ = true;
  for (const auto& [client, stream] : std::exchange(streams_, {}))
    stream.peer->Close(LeadershipEnded());
}

void LocalLeader::Submit(RoutedCall call) {
  const Method& method = *call.method;
  absl::StatusOr<CallerPtr> caller =
      authenticator_.Verify(call.caller->bearer, call.caller->address, method.name, method.rule);
  if (!caller.ok()) {
    term_->calls().CountRefusal(&method, Wire::kGrpc, caller.status().code());
    return call.reply(caller.status());
  }
  if (method.descriptor->output_type() == v1::SummarizeClusterResponse::descriptor()) {
    call.reply = [&view = view_, reply = std::move(call.reply)](absl::StatusOr<MessagePtr> result) {
      if (result.ok()) {
        auto& summary = static_cast<v1::SummarizeClusterResponse&>(**result);
        for (v1::ServerStanding& server : view.ServerStatuses())
          *summary.add_servers() = std::move(server);
      }
      reply(std::move(result));
    };
  }
  term_->calls().Submit(method, Wire::kGrpc, *std::move(caller), std::move(call.request),
                        std::move(call.reply));
}

void LocalLeader::Deliver(StreamEvent event) {
  MutexLock lock(streams_mutex_);
  auto known = streams_.find(event.peer.get());
  if (known == streams_.end()) {
    if (event.type == StreamEvent::kClosed) return;
    if (!open()) return event.peer->Close(SteppedDown());
    known = streams_.emplace(event.peer.get(), Admit(event)).first;
  }
  event.caller = known->second.caller;
  event.peer = known->second.peer;
  if (event.type == StreamEvent::kClosed) streams_.erase(known);
  lock.Unlock();
  if (event.caller != nullptr) term_->streams().Deliver(std::move(event));
}

LocalLeader::OpenStream LocalLeader::Admit(const StreamEvent& first) const {
  const StreamMethod& method = *first.method;
  const absl::StatusOr<CallerPtr> caller = authenticator_.Verify(
      first.caller->bearer, first.caller->address, method.descriptor->name(), method.rule);
  if (!caller.ok()) first.peer->Close(caller.status());
  return {std::make_shared<LeasedPeer>(first.peer, is_current_), caller.value_or(nullptr)};
}

}  // namespace berth
