#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "storage/replication/etcd_log.h"
#include "storage/replication/log_entry.h"
#include "storage/store.h"

namespace berth {

// A server's own store, as a copy of the log. Every write to it carries a mark of how far it has
// come, so after a crash it goes on from exactly there. It has no thread or clock. It is for one
// thread at a time, but any may ask for its position.
//
// UNAVAILABLE is etcd's, and worth another try. After any other error the server must stop.
class Replica {
 public:
  enum Progress {
    kCaughtUp,
    kBehind,
    kNeedsCheckpoint,  // What it lacks has been trimmed, so it must copy another server's store.
  };

  // The most of the log that one step reads.
  static constexpr uint64_t kMaxStepBytes = uint64_t{2} << 20;

  // Nothing unless the store is a replica. One that has since been written in any other way is not.
  static absl::StatusOr<std::optional<store::v1::ReplicaMark>> MarkOf(const StoreReader& store);
  // Makes a replica an ordinary store again.
  static absl::Status Unmark(Store& store, uint64_t sequence);

  Replica(Store& store, const EtcdLog& log, std::string server)
      : store_(store), log_(log), server_(std::move(server)) {}

  // Call it first, and again whenever the store has been replaced.
  absl::Status Load();

  // Whether a log that begins with this store could lack nothing that another has.
  absl::Status CheckMayFound() const;
  // Begins a log with what the store holds, unless another server is first. `id` is random.
  absl::Status Found(uint64_t id, const std::string& master_key_check);
  // Marks a replica as one that lacks nothing, and so may found its log anew, or takes that back.
  // The next entry that it applies does too.
  absl::Status SetFounding(bool founding) { return Commit({}, position(), founding); }

  // Whether the store belongs to the survey's log, which must have been founded.
  absl::Status CheckBelongs(const LogSurvey& survey) const;
  // Applies the next entries, up to the survey's head.
  absl::StatusOr<Progress> Follow(const LogSurvey& survey);
  // Applies what this server has itself appended.
  absl::Status Apply(Batch writes, const LogPosition& reached);

  LogPosition position() const;
  // The address that the store's server had when it last wrote, if that was another.
  const std::string& former_server() const { return former_server_; }
  const StoreReader& store() const { return store_; }
  const EtcdLog& log() const { return log_; }

 private:
  absl::Status Commit(Batch writes, const LogPosition& reached, bool founding);
  absl::Status Diverged(absl::string_view how) const;

  Store& store_;
  const EtcdLog& log_;
  const std::string server_;
  std::string former_server_;
  std::optional<uint64_t> log_id_;  // Nothing until the store is marked, or an empty one follows.
  bool founding_ = false;
  EntryDecoder decoder_;
  uint64_t read_to_ = 0;  // Beyond the position while the decoder has part of an entry.
  mutable std::mutex mutex_;
  LogPosition position_;
};

}  // namespace berth
