#pragma once

#include <condition_variable>
#include <filesystem>
#include <list>
#include <thread>

#include "base/mutex.h"
#include "server/ha/peer_stream.h"
#include "server/rpc/stream.h"
#include "storage/replication/replica.h"
#include "storage/rocks_store.h"

namespace berth {

// Sends and fetches checkpoints, which are copies of the whole store. A server needs one when the
// log entries that it lacks have been trimmed.
class Checkpoints {
 public:
  static constexpr size_t kMaxSent = 2;
  // The sender and the receiver each give up after waiting this long for the other.
  static constexpr absl::Duration kMaxStall = absl::Seconds(30);

  // `scratch` must be a folder on the store's disk that nothing else uses.
  Checkpoints(RocksStore& store, std::filesystem::path scratch);

  // Replaces the replica's store with a copy of a peer's. After UNAVAILABLE the store is unchanged.
  absl::Status Fetch(const PeerDialInfo& source, Replica& replica, const std::stop_token& stop);

  // Sends a checkpoint to `peer` from a new thread, one part at a time as the peer reads them. Any
  // thread may call it.
  void Send(const StreamPeerPtr& peer);
  // Handles an event of a stream that was passed to Send. Events of other streams are ignored.
  void Deliver(const StreamEvent& event);

 private:
  struct Transfer {
    StreamPeerPtr peer;  // Null once the transfer has ended.
    bool drained = true;
    std::jthread thread;
  };

  absl::Status SendFolder(const std::filesystem::path& folder, Transfer& transfer,
                          const std::stop_token& stop);
  absl::Status SendFile(const std::filesystem::path& file, Transfer& transfer,
                        const std::stop_token& stop);

  RocksStore& store_;
  const std::filesystem::path scratch_;
  // This guards no member. It keeps the store from being copied while it is being replaced.
  Mutex store_mutex_;
  // This also guards `drained` in each transfer, and every change to its `peer`.
  Mutex mutex_;
  std::condition_variable_any drained_;
  uint64_t last_number_ ABSL_GUARDED_BY(mutex_) = 0;
  // This is declared last, so that its threads end before the other members are destroyed.
  std::list<Transfer> transfers_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace berth
