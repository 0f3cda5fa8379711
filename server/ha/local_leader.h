#pragma once

#include <atomic>
#include <functional>
#include <memory>

#include "absl/container/flat_hash_map.h"
#include "base/mutex.h"
#include "server/auth/authenticator.h"
#include "server/ha/membership_view.h"
#include "server/ha/routed_request.h"
#include "server/ha/worker_queue.h"
#include "server/term/backend.h"

namespace berth {

// Hands requests to this server's engine while it leads, both from its own clients and from
// followers. It authenticates each caller. Once it is no longer current it sends nothing on any
// stream, so a deposed leader cannot command an agent.
class LocalLeader final : public LeaderTarget {
 public:
  // Says whether the engine may still speak for the cluster. Any thread may call it.
  using IsCurrent = std::function<bool()>;

  LocalLeader(std::shared_ptr<Backend> term, IsCurrent is_current,
              const Authenticator& authenticator, const MembershipView& view);

  bool open() const override { return !closed_ && is_current_(); }
  void Dispatch(RoutedRequest routed) override;

  // Refuses all later requests, and ends every stream.
  void Close();

 private:
  struct OpenStream {
    StreamPeerPtr peer;  // The wrapper that the engine sends to.
    CallerPtr caller;    // Null if authentication failed.
  };

  void Serve(RoutedRequest routed);
  void Submit(RoutedCall call);
  void Deliver(StreamEvent event);
  OpenStream Admit(const StreamEvent& first) const;

  const std::shared_ptr<Backend> term_;
  const IsCurrent is_current_;
  const Authenticator& authenticator_;
  const MembershipView& view_;
  std::atomic<bool> closed_ = false;
  Mutex streams_mutex_;
  absl::flat_hash_map<const StreamPeer*, OpenStream> streams_ ABSL_GUARDED_BY(streams_mutex_);
  WorkerQueue http_;
  WorkerQueue dns_;
};

}  // namespace berth
