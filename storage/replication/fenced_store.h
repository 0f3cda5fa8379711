#pragma once

#include <functional>

#include "storage/replication/replica.h"
#include "storage/replication/trimmer.h"
#include "storage/store.h"

namespace berth {

// The store that a leader's engine writes to, for one leadership. A write goes first to etcd, which
// accepts it only while the fence holds, and then to the leader's own replica. An empty write only
// confirms the fence.
//
// ABORTED means that the server no longer leads. The write may still have been committed, and then
// the replica gets it from the log like any other entry.
class FencedStore final : public Store {
 public:
  struct Options {
    uint64_t term = 0;  // A random id for this leadership.
    uint64_t max_log_bytes = 0;
    size_t max_part_bytes = EtcdLog::kMaxPartBytes;
    // Pauses before another attempt, and says whether the server may still be the leader.
    std::function<bool()> keep_trying;
  };

  // `fence` must have been won at the replica's current position, after `log_state` was read.
  FencedStore(Replica& replica, Fence fence, const LogState& log_state, Options options)
      : replica_(replica),
        fence_(fence),
        options_(std::move(options)),
        opening_sequence_(replica.position().index()),
        trimmer_(replica.log(), fence, log_state, options_.max_log_bytes) {}

  Trimmer& trimmer() { return trimmer_; }
  // Any thread may call these two. While the log is full, callers' changes should be refused. Other
  // writes, such as agents' reports, may use a quarter more room, and then they wait.
  uint64_t log_bytes() const { return trimmer_.BytesUpTo(replica_.position()); }
  bool full() const { return log_bytes() >= options_.max_log_bytes; }

  // All the batches become one entry, so the log's indexes differ from the engine's sequence
  // numbers.
  absl::Status WriteSynced(std::span<const Batch> batches, uint64_t last_sequence) override;
  bool shared() const override { return true; }

  uint64_t opening_sequence() const override { return opening_sequence_; }
  absl::StatusOr<std::optional<std::string>> Get(absl::string_view key) const override {
    return replica_.store().Get(key);
  }
  absl::Status Scan(absl::string_view from, Direction direction, RowVisitor visit) const override {
    return replica_.store().Scan(from, direction, visit);
  }
  const StoreReader& cached() const override { return replica_.store().cached(); }

 private:
  absl::Status RetryWhileLeader(absl::FunctionRef<absl::Status()> attempt) const;

  Replica& replica_;
  const Fence fence_;
  const Options options_;
  const uint64_t opening_sequence_;
  Trimmer trimmer_;
};

}  // namespace berth
