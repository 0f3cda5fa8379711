#pragma once

#include <memory>

#include "absl/container/flat_hash_map.h"
#include "berth/peer/v1/peer.pb.h"
#include "server/ha/routed_request.h"

namespace berth {

// The leader's end of a follower's Forwarder. It hands the requests to the LocalLeader, and sends
// the answers back. Only one thread may use it at a time.
class ForwardingSession {
 public:
  // Tells the follower that its stream has been accepted.
  ForwardingSession(const MethodTable& methods, StreamPeerPtr link,
                    std::shared_ptr<LeaderTarget> target);
  ForwardingSession(const ForwardingSession&) = delete;
  // Ends the follower's stream, and tells the target that the clients' streams in it have ended.
  ~ForwardingSession();

  void OnRequest(peer::v1::OpenRequest& request);
  // Tells the follower to keep new requests for the next leader.
  void AnnounceClosing();

 private:
  class Client;

  void OnCall(const peer::v1::ForwardedRequest& forwarded);
  void OnStreamEvent(const peer::v1::ForwardedRequest& forwarded);

  const MethodTable& methods_;
  const StreamPeerPtr link_;
  const std::shared_ptr<LeaderTarget> target_;
  absl::flat_hash_map<uint64_t, std::shared_ptr<Client>> streams_;
};

}  // namespace berth
