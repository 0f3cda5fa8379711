#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "server/access/security.h"
#include "server/replication/checkpoints.h"
#include "server/replication/cluster_view.h"
#include "server/replication/relay_end.h"
#include "server/replication/shared_key.h"

namespace berth {

// Serves berth.peer.v1.Peering, to those for whom etcd vouches. Any thread may use it.
class PeerService final : public StreamEndpoint {
 public:
  struct Parts {
    const ClusterView& view;
    const Security& security;
    const Replica& replica;
    const SharedKey& key;
    Checkpoints& checkpoints;
  };

  explicit PeerService(const Parts& parts) : parts_(parts) {}

  void Deliver(StreamEvent event) override;

  // Relays are accepted for as long as this desk is open.
  void Lead(const std::shared_ptr<Desk>& reception);
  // Accepts no more relays, and asks those that it has to send nothing new.
  void WindDown();

 private:
  struct Link {
    std::string server;
    std::unique_ptr<RelayEnd> relay;  // Null for a stream with another purpose, or none.
  };

  absl::Status Greet(const StreamEvent& event, const peer::v1::Greeting& greeting, Link& link);

  const Parts parts_;
  std::mutex mutex_;
  std::weak_ptr<Desk> reception_;
  std::map<const Peer*, Link> links_;
};

}  // namespace berth
