#pragma once

#include <condition_variable>
#include <filesystem>
#include <list>
#include <mutex>
#include <thread>

#include "server/api/stream.h"
#include "server/replication/peer_stream.h"
#include "storage/replication/replica.h"
#include "storage/rocks_store.h"

namespace berth {

// Copies of the whole store, for a server that needs more than the log has kept.
class Checkpoints {
 public:
  static constexpr size_t kMaxSent = 2;
  // How long either end waits for the other.
  static constexpr absl::Duration kMaxStall = absl::Seconds(30);

  // `scratch` is a folder on the store's disk, for this alone.
  Checkpoints(RocksStore& store, std::filesystem::path scratch);

  // Replaces the replica's store with a peer's. UNAVAILABLE leaves it as it was.
  absl::Status Fetch(const PeerCall& source, Replica& replica, const std::stop_token& stop);

  // From any thread. Sends one on a thread of its own, and each part once the last has been taken.
  void Send(const PeerPtr& peer);
  // Takes the later events of such a stream, and ignores those of others.
  void Deliver(const StreamEvent& event);

 private:
  struct Transfer {
    PeerPtr peer;  // Null once it has ended.
    bool drained = true;
    std::jthread thread;
  };

  absl::Status SendFolder(const std::filesystem::path& folder, Transfer& transfer,
                          const std::stop_token& stop);
  absl::Status SendFile(const std::filesystem::path& file, Transfer& transfer,
                        const std::stop_token& stop);

  RocksStore& store_;
  const std::filesystem::path scratch_;
  std::mutex store_mutex_;  // A store cannot be copied while it is exchanged.
  std::mutex mutex_;
  std::condition_variable_any drained_;
  uint64_t last_number_ = 0;
  std::list<Transfer> transfers_;  // Last, so that its threads end first.
};

}  // namespace berth
