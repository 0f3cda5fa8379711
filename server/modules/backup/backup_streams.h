#pragma once

#include <condition_variable>
#include <list>
#include <thread>

#include "absl/time/time.h"
#include "base/mutex.h"
#include "server/rpc/stream.h"
#include "storage/rocks_store.h"

namespace berth::backup {

// Serves StreamBackup. Each backup reads a snapshot on a thread of its own, and makes its next part
// only when the client has taken the previous one. It therefore takes none of the engine's time and
// little memory.
class BackupStreams final : public StreamEndpoint {
 public:
  static constexpr size_t kMaxBackups = 2;
  // A snapshot keeps overwritten data on disk, so a client that stalls for this long is cut off.
  static constexpr absl::Duration kMaxStall = absl::Minutes(2);

  explicit BackupStreams(const RocksStore& store, absl::Duration max_stall = kMaxStall)
      : store_(store), max_stall_(max_stall) {}

  // The caller must already have checked that the stream's client may take a backup.
  void Deliver(StreamEvent event) override;

 private:
  struct Backup {
    StreamPeerPtr peer;
    bool drained = true;
    bool finished = false;
    std::jthread thread;
  };

  void Begin(const StreamPeerPtr& peer) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status Send(Backup& backup, const std::stop_token& stop);

  const RocksStore& store_;
  const absl::Duration max_stall_;
  Mutex mutex_;  // It also guards the members of each Backup.
  std::condition_variable_any drained_;
  std::list<Backup> backups_
      ABSL_GUARDED_BY(mutex_);  // This is the last member, so that its threads end first.
};

}  // namespace berth::backup
