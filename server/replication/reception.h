#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "absl/container/flat_hash_map.h"
#include "server/access/authenticator.h"
#include "server/backend.h"
#include "server/replication/clerk.h"
#include "server/replication/cluster_view.h"
#include "server/replication/errand.h"
#include "server/replication/lease.h"

namespace berth {

// Hands requests to this server's engine while it leads, both from its own clients and from
// followers. It authenticates each caller. Once the lease has lapsed it sends nothing on any
// stream, so a deposed leader cannot command an agent.
class Reception final : public Desk {
 public:
  Reception(std::shared_ptr<Backend> term, std::shared_ptr<const Lease> lease,
            const Authenticator& authenticator, const ClusterView& view);

  bool open() const override { return !closed_ && lease_->held(); }
  void Take(Errand errand) override;

  // Refuses all later requests, and ends every stream.
  void Close();

 private:
  struct Line {
    PeerPtr peer;      // The wrapper that the engine sends to.
    CallerPtr caller;  // Null if authentication failed.
  };

  void Serve(Errand errand);
  void Submit(CallErrand call);
  void Deliver(StreamEvent event);
  Line Admit(const StreamEvent& first) const;

  const std::shared_ptr<Backend> term_;
  const std::shared_ptr<const Lease> lease_;
  const Authenticator& authenticator_;
  const ClusterView& view_;
  std::atomic<bool> closed_ = false;
  std::mutex lines_mutex_;
  absl::flat_hash_map<const Peer*, Line> lines_;
  Clerk http_;
  Clerk dns_;
};

}  // namespace berth
