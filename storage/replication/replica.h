#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "base/mutex.h"
#include "storage/replication/etcd_log.h"
#include "storage/replication/log_entry.h"
#include "storage/store.h"

namespace berth {

// A server's own store, kept as a copy of the log. Every write to it includes a mark with its
// position in the log, so after a crash it continues from exactly there. It has no thread or clock.
// Only one thread may use it at a time, except that any may call position().
//
// UNAVAILABLE comes from etcd, and the call should be retried. After any other error the server
// must stop.
class Replica {
 public:
  enum Progress {
    kCaughtUp,
    kBehind,
    // The missing entries have been trimmed, so it must copy another server's store.
    kNeedsCheckpoint,
  };

  // One call to Follow reads at most this much of the log.
  static constexpr uint64_t kMaxStepBytes = uint64_t{2} << 20;

  // Returns the store's mark, or nothing if the store is not a replica. A store stops being a
  // replica when it is written in any other way.
  static absl::StatusOr<std::optional<store::v1::ReplicaMark>> ReadMark(const StoreReader& store);
  // Makes a replica an ordinary store again.
  static absl::Status EraseMark(Store& store, uint64_t sequence);

  Replica(Store& store, const EtcdLog& log, std::string server)
      : store_(store), log_(log), server_(std::move(server)) {}

  // Reads the store's position. Call it first, and again whenever the store has been replaced.
  absl::Status Load();

  // Fails unless a new log may begin with this store, which requires that no other store can have
  // commits that this one lacks.
  absl::Status CheckMayBootstrap() const;
  // Creates a log that begins with the store's contents, unless another server does so first. `id`
  // must be random.
  absl::Status Bootstrap(uint64_t id, const std::string& master_key_check);
  // Marks the replica as having every commit, so that it may bootstrap its log again, or clears
  // that mark. Applying an entry also clears it.
  absl::Status SetBootstrapping(bool bootstrapping) {
    return Commit({}, position(), bootstrapping);
  }

  // Fails unless the store belongs to the log in `log_state`, which must exist.
  absl::Status CheckBelongs(const LogState& log_state) const;
  // Applies the next entries, up to the head in `log_state`.
  absl::StatusOr<Progress> Follow(const LogState& log_state);
  // Applies writes that this server has itself appended to the log.
  absl::Status Apply(Batch writes, const LogPosition& reached);

  LogPosition position() const;
  // Returns the address that the store's server had at its last write, or an empty string if the
  // address is unchanged.
  const std::string& former_server() const { return former_server_; }
  const StoreReader& store() const { return store_; }
  const EtcdLog& log() const { return log_; }

 private:
  absl::Status Commit(Batch writes, const LogPosition& reached, bool bootstrapping);
  absl::Status Diverged(absl::string_view how) const;

  Store& store_;
  const EtcdLog& log_;
  const std::string server_;
  std::string former_server_;
  // This is empty until the store is marked, or until an empty store starts to follow a log.
  std::optional<uint64_t> log_id_;
  bool bootstrapping_ = false;
  EntryDecoder decoder_;
  // This is beyond `position_` while the decoder holds part of an entry.
  uint64_t read_to_ = 0;
  mutable Mutex mutex_;
  LogPosition position_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace berth
