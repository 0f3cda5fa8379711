#pragma once

#include <memory>

#include "absl/container/flat_hash_map.h"
#include "berth/peer/v1/peer.pb.h"
#include "server/replication/errand.h"

namespace berth {

// The leader's end of a follower's Relay. It hands the errands to the leader's desk, and sends back
// the answers. For one thread at a time.
class RelayEnd {
 public:
  // Accepts the relay.
  RelayEnd(PeerPtr link, std::shared_ptr<Desk> desk);
  RelayEnd(const RelayEnd&) = delete;
  // Ends the relay, and tells the desk that its streams have ended.
  ~RelayEnd();

  void OnRequest(peer::v1::OpenRequest& request);
  // Tells the follower to keep its new errands for the next leader.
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
