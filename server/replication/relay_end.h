#pragma once

#include <memory>

#include "absl/container/flat_hash_map.h"
#include "berth/peer/v1/peer.pb.h"
#include "server/replication/errand.h"

namespace berth {

// The leader's end of a follower's Forwarder. It hands the requests to the LocalLeader, and sends
// the answers back. Only one thread may use it at a time.
class RelayEnd {
 public:
  // Tells the follower that its stream has been accepted.
  RelayEnd(PeerPtr link, std::shared_ptr<Desk> desk);
  RelayEnd(const RelayEnd&) = delete;
  // Ends the follower's stream, and tells the target that the clients' streams in it have ended.
  ~RelayEnd();

  void OnRequest(peer::v1::OpenRequest& request);
  // Tells the follower to keep new requests for the next leader.
  void AnnounceClosing();

 private:
  class Client;

  void OnCall(const peer::v1::Errand& errand);
  void OnStreamEvent(const peer::v1::Errand& errand);

  const PeerPtr link_;
  const std::shared_ptr<Desk> desk_;
  absl::flat_hash_map<uint64_t, std::shared_ptr<Client>> streams_;
};

}  // namespace berth
