#pragma once

#include "storage/store.h"
#include "tests/support/memory_store.h"

namespace berth {

// A Store in memory. A copy of it is a checkpoint.
class MemoryDisk final : public Store {
 public:
  absl::Status WriteSynced(std::span<const Batch> batches, uint64_t last_sequence) override {
    for (const Batch& batch : batches) {
      contents_.Append(0, contents_.opening_sequence() + 1, batch);
      contents_.Sync();
    }
    sequence_ = last_sequence;
    return absl::OkStatus();
  }

  // As at a restart.
  void Reopen() { opening_sequence_ = sequence_; }

  // The number of the last batch written.
  uint64_t sequence() const { return sequence_; }
  const MemoryStore& contents() const { return contents_; }

  uint64_t opening_sequence() const override { return opening_sequence_; }
  absl::StatusOr<std::optional<std::string>> Get(absl::string_view key) const override {
    return contents_.Get(key);
  }
  absl::Status Scan(absl::string_view from, Direction direction, RowVisitor visit) const override {
    return contents_.Scan(from, direction, visit);
  }

 private:
  MemoryStore contents_;
  uint64_t sequence_ = 0;
  uint64_t opening_sequence_ = 0;
};

}  // namespace berth
