#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "server/engine/component.h"
#include "server/engine/outbox.h"
#include "server/modules/discovery/endpoint_directory.h"
#include "server/rpc/call.h"
#include "server/rpc/stream.h"

namespace berth::discovery {

// Serves WatchEndpoints, on the engine's thread. A watcher is only a position in its cluster's
// journal, and gets its next response when it has taken the previous one, so a watcher that never
// reads costs nothing.
class EndpointWatchers final : public Component {
 public:
  static constexpr size_t kMaxWatchers = 1024;
  // A response ends when it reaches either limit. Entries that a filter hides count too.
  static constexpr int kMaxEntriesPerResponse = 500;
  static constexpr size_t kMaxBytesPerResponse = size_t{1} << 20;

  EndpointWatchers(const Call& call, EndpointDirectory& directory, Outbox& outbox)
      : call_(call), directory_(directory), outbox_(outbox) {}

  void Handle(StreamEvent event);

  absl::Time next_due() const override;

  // Sends the next response to each watcher that is ready for it.
  void AfterCommit() override;

 private:
  struct Watcher {
    bool IsDue() const;
    bool Wants(const v1::Endpoint& endpoint) const;

    StreamPeerPtr peer;
    const EndpointJournal* journal = nullptr;
    std::string service;
    std::string target_group;
    uint64_t seen = 0;         // The version of the last entry that was sent or skipped.
    uint64_t snapshot_at = 0;  // Removals up to this version are older than its snapshot.
    bool fresh = true;         // Whether the watcher has been sent nothing yet.
    bool in_snapshot = false;
    bool ready = true;
  };

  absl::Status Open(const StreamPeerPtr& peer, const v1::WatchEndpointsRequest& request);
  void SendNext(Watcher& watcher);

  const Call& call_;
  EndpointDirectory& directory_;
  Outbox& outbox_;
  std::vector<Watcher> watchers_;
};

}  // namespace berth::discovery
