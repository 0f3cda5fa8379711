#include "server/ha/peer_service.h"

#include "base/status.h"

namespace berth {

void PeerService::Deliver(StreamEvent event) {
  if (event.type != StreamEvent::kMessage) parts_.checkpoints.Deliver(event);
  const MutexLock lock(mutex_);
  if (event.type == StreamEvent::kClosed) links_.erase(event.peer.get());
  if (event.type != StreamEvent::kMessage) return;
  event.peer->OnTaken();
  auto& request = static_cast<peer::v1::OpenRequest&>(*event.message);
  const auto [link, is_new] = links_.try_emplace(event.peer.get());
  if (is_new) {
    if (const absl::Status status = HandleGreeting(event, request.greeting(), link->second);
        !status.ok())
      event.peer->Close(status);
  } else if (link->second.session != nullptr) {
    link->second.session->OnRequest(request);
  }
}

void PeerService::Lead(const std::shared_ptr<LeaderTarget>& local_leader) {
  const MutexLock lock(mutex_);
  local_leader_ = local_leader;
  for (auto& [peer, link] : links_) link.session = nullptr;
}

void PeerService::StopForwarding() {
  const MutexLock lock(mutex_);
  local_leader_.reset();
  for (auto& [peer, link] : links_) {
    if (link.session != nullptr) link.session->AnnounceClosing();
  }
}

absl::Status PeerService::HandleGreeting(const StreamEvent& event,
                                         const peer::v1::Greeting& greeting, Link& link) {
  if (!parts_.view.VerifyPeerToken(greeting.server(), greeting.token())) {
    absl::Status refusal = absl::UnauthenticatedError(
        "this is only for servers that have announced themselves in etcd");
    parts_.security.Audit({event.caller, "Peering", refusal});
    return refusal;
  }
  switch (greeting.purpose()) {
    case peer::v1::Greeting::PURPOSE_RELAY: {
      std::shared_ptr<LeaderTarget> target = local_leader_.lock();
      if (target == nullptr || !target->open())
        return absl::UnavailableError("it has yet to take the lead");
      // Each follower has one session. Its earlier one may have been cut without this server
      // noticing.
      for (auto& [peer, other] : links_) {
        if (other.server == greeting.server()) other.session = nullptr;
      }
      link = {greeting.server(),
              std::make_unique<ForwardingSession>(parts_.methods, event.peer, std::move(target))};
      return absl::OkStatus();
    }
    case peer::v1::Greeting::PURPOSE_CHECKPOINT:
      if (parts_.replica.position().offset() < std::max<uint64_t>(parts_.view.Read()->floor, 1)) {
        return absl::UnavailableError("it needs one too");
      }
      parts_.checkpoints.Send(event.peer);
      return absl::OkStatus();
    case peer::v1::Greeting::PURPOSE_MASTER_KEY: {
      peer::v1::OpenResponse response;
      ASSIGN_OR_RETURN(*response.mutable_master_key(), parts_.key.Share());
      parts_.security.Audit({event.caller, "CopyMasterKey"});
      event.peer->Send(response);
      event.peer->Close(absl::OkStatus());
      return absl::OkStatus();
    }
    default:
      return absl::UnimplementedError("its version, " BERTH_VERSION ", does not know that purpose");
  }
}

}  // namespace berth
