#include "server/replication/reception.h"

#include <algorithm>
#include <utility>

namespace berth {
namespace {

absl::Status SteppedDown() { return NoLeader("the leader has stepped down"); }

// This is not a NoLeader error, because the stream's earlier messages may have taken effect.
absl::Status LeadershipEnded() {
  return absl::UnavailableError("the leader has stepped down; try again");
}

class LeasedPeer final : public Peer {
 public:
  LeasedPeer(PeerPtr peer, std::shared_ptr<const Lease> lease)
      : peer_(std::move(peer)), lease_(std::move(lease)) {}

  void Send(const google::protobuf::Message& message) override {
    if (lease_->held()) return peer_->Send(message);
    peer_->Close(LeadershipEnded());
  }
  void Close(const absl::Status& status) override {
    peer_->Close(lease_->held() ? status : LeadershipEnded());
  }
  void OnTaken() override { peer_->OnTaken(); }

 private:
  const PeerPtr peer_;
  const std::shared_ptr<const Lease> lease_;
};

}  // namespace

Reception::Reception(std::shared_ptr<Backend> term, std::shared_ptr<const Lease> lease,
                     const Authenticator& authenticator, const ClusterView& view)
    : term_(std::move(term)),
      lease_(std::move(lease)),
      authenticator_(authenticator),
      view_(view),
      http_("berth-pages", std::bind_front(&Reception::Serve, this)),
      dns_("berth-answers", std::bind_front(&Reception::Serve, this)) {}

void Reception::Take(Errand errand) {
  if (std::holds_alternative<HttpErrand>(errand)) return http_.Take(std::move(errand));
  if (std::holds_alternative<DnsErrand>(errand)) return dns_.Take(std::move(errand));
  Serve(std::move(errand));
}

void Reception::Serve(Errand errand) {
  if (!open() && !std::holds_alternative<StreamEvent>(errand))
    return Refuse(std::move(errand), SteppedDown());
  std::visit(ByType{[this](CallErrand& call) { Submit(std::move(call)); },
                    [this](StreamEvent& event) { Deliver(std::move(event)); },
                    [this](HttpErrand& http) {
                      term_->Serve(std::move(http.request), std::move(http.respond));
                    },
                    [this](DnsErrand& dns) {
                      term_->Resolve(dns.query, dns.transport, std::move(dns.reply));
                    }},
             errand);
}

void Reception::Close() {
  const std::lock_guard lock(lines_mutex_);
  closed_ = true;
  for (const auto& [client, line] : std::exchange(lines_, {})) line.peer->Close(LeadershipEnded());
}

void Reception::Submit(CallErrand call) {
  const Method& method = *call.method;
  absl::StatusOr<CallerPtr> caller = authenticator_.Verify(
      call.caller->bearer, call.caller->address, method.descriptor->name(), method.rule);
  if (!caller.ok()) {
    term_->calls().CountRefusal(&method, Wire::kGrpc, caller.status().code());
    return call.reply(caller.status());
  }
  if (method.descriptor->output_type() == v1::SummarizeClusterResponse::descriptor()) {
    call.reply = [&view = view_, reply = std::move(call.reply)](absl::StatusOr<MessagePtr> result) {
      if (result.ok()) {
        auto& summary = static_cast<v1::SummarizeClusterResponse&>(**result);
        for (v1::ServerStanding& server : view.Standings())
          *summary.add_servers() = std::move(server);
      }
      reply(std::move(result));
    };
  }
  term_->calls().Submit(method, Wire::kGrpc, *std::move(caller), std::move(call.request),
                        std::move(call.reply));
}

void Reception::Deliver(StreamEvent event) {
  std::unique_lock lock(lines_mutex_);
  auto known = lines_.find(event.peer.get());
  if (known == lines_.end()) {
    if (event.type == StreamEvent::kClosed) return;
    if (!open()) return event.peer->Close(SteppedDown());
    known = lines_.emplace(event.peer.get(), Admit(event)).first;
  }
  event.caller = known->second.caller;
  event.peer = known->second.peer;
  if (event.type == StreamEvent::kClosed) lines_.erase(known);
  lock.unlock();
  if (event.caller != nullptr) term_->streams().Deliver(std::move(event));
}

Reception::Line Reception::Admit(const StreamEvent& first) const {
  const StreamMethod& method = *std::ranges::find(StreamMethods(), first.kind, &StreamMethod::kind);
  const absl::StatusOr<CallerPtr> caller = authenticator_.Verify(
      first.caller->bearer, first.caller->address, method.descriptor->name(), method.rule);
  if (!caller.ok()) first.peer->Close(caller.status());
  return {std::make_shared<LeasedPeer>(first.peer, lease_), caller.value_or(nullptr)};
}

}  // namespace berth
