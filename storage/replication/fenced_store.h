#pragma once

#include <functional>

#include "storage/replication/replica.h"
#include "storage/replication/trimmer.h"
#include "storage/store.h"

namespace berth {

// The store as a leader's engine has it, for one leadership. A write goes to etcd, which takes it
// only while the fence holds, and then to the leader's own replica. A write of nothing only
// confirms the fence.
//
// ABORTED means that the server no longer leads. The write may have been committed even so, in
// which case the replica gets it by following, like any other's.
class FencedStore final : public Store {
 public:
  struct Options {
    uint64_t term = 0;  // Random.
    uint64_t max_log_bytes = 0;
    size_t max_part_bytes = EtcdLog::kMaxPartBytes;
    // Pauses before another attempt, and says whether the server may still be the leader.
    std::function<bool()> keep_trying;
  };

  // `fence` was won at the replica's position, after `survey`.
  FencedStore(Replica& replica, Fence fence, const LogSurvey& survey, Options options)
      : replica_(replica),
        fence_(fence),
        options_(std::move(options)),
        opening_sequence_(replica.position().index()),
        trimmer_(replica.log(), fence, survey, options_.max_log_bytes) {}

  Trimmer& trimmer() { return trimmer_; }
  // From any thread. While the log is full, callers' changes should be refused. What happens to
  // tasks has a quarter more room, after which writes wait.
  uint64_t log_bytes() const { return trimmer_.BytesUpTo(replica_.position()); }
  bool full() const { return log_bytes() >= options_.max_log_bytes; }

  // An entry has all the batches, so the log's numbers are not the engine's.
  absl::Status WriteSynced(std::span<const Batch> batches, uint64_t last_sequence) override;
  bool shared() const override { return true; }

  uint64_t opening_sequence() const override { return opening_sequence_; }
  absl::StatusOr<std::optional<std::string>> Get(absl::string_view key) const override {
    return replica_.store().Get(key);
  }
  absl::Status Scan(absl::string_view from, Direction direction, RowVisitor visit) const override {
    return replica_.store().Scan(from, direction, visit);
  }

 private:
  absl::Status Persist(absl::FunctionRef<absl::Status()> attempt) const;

  Replica& replica_;
  const Fence fence_;
  const Options options_;
  const uint64_t opening_sequence_;
  Trimmer trimmer_;
};

}  // namespace berth
