#pragma once

#include <map>
#include <memory>
#include <string>

#include "base/mutex.h"
#include "server/auth/security_context.h"
#include "server/ha/checkpoints.h"
#include "server/ha/forwarding_session.h"
#include "server/ha/membership_view.h"
#include "server/ha/shared_master_key.h"

namespace berth {

// Serves berth.peer.v1.Peering to other servers, which prove who they are with the token that they
// registered in etcd. Any thread may use it.
class PeerService final : public StreamEndpoint {
 public:
  struct Parts {
    const MethodTable& methods;
    const MembershipView& view;
    const SecurityContext& security;
    const Replica& replica;
    const SharedMasterKey& key;
    Checkpoints& checkpoints;
  };

  explicit PeerService(const Parts& parts) : parts_(parts) {}

  void Deliver(StreamEvent event) override;

  // Accepts forwarded requests for as long as `local_leader` is open, and ends earlier sessions.
  void Lead(const std::shared_ptr<LeaderTarget>& local_leader);
  // Accepts no new forwarding sessions, and asks the followers to send no new requests.
  void StopForwarding();

 private:
  struct Link {
    std::string server;
    std::unique_ptr<ForwardingSession> session;  // Null unless the stream forwards requests.
  };

  absl::Status HandleGreeting(const StreamEvent& event, const peer::v1::Greeting& greeting,
                              Link& link) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const Parts parts_;
  Mutex mutex_;
  std::weak_ptr<LeaderTarget> local_leader_ ABSL_GUARDED_BY(mutex_);
  std::map<const StreamPeer*, Link> links_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace berth
