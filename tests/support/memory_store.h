#pragma once

#include <deque>
#include <map>
#include <string>

#include "base/check.h"
#include "storage/store.h"

namespace berth {

// A disk that syncs when it is told to, and loses the rest in a crash.
class MemoryStore final : public StoreReader, public CommitLog {
 public:
  void Append(uint64_t /*epoch*/, uint64_t sequence, Batch batch) override {
    BERTH_CHECK(sequence == synced_ + unsynced_.size() + 1);
    unsynced_.push_back(std::move(batch));
  }

  // Syncs up to this many batches, and returns the sequence number of the last.
  uint64_t Sync(size_t batches = SIZE_MAX) {
    for (; batches > 0 && !unsynced_.empty(); unsynced_.pop_front(), --batches, ++synced_) {
      for (auto& [key, value] : unsynced_.front()) {
        if (value) {
          rows_[key] = *value;
        } else {
          rows_.erase(key);
        }
      }
    }
    return synced_;
  }

  void Crash() { unsynced_.clear(); }

  std::map<std::string, std::string>& rows() { return rows_; }
  const std::map<std::string, std::string>& rows() const { return rows_; }

  uint64_t opening_sequence() const override { return synced_; }

  absl::StatusOr<std::optional<std::string>> Get(absl::string_view key) const override {
    const auto found = rows_.find(std::string(key));
    return found == rows_.end() ? std::nullopt : std::optional(found->second);
  }

  absl::Status Scan(absl::string_view from, Direction direction, RowVisitor visit) const override {
    const auto walk = [&](auto row, auto end) {
      while (row != end && row->first.front() == from.front() && visit(row->first, row->second)) {
        ++row;
      }
    };
    if (direction == Direction::kForward) {
      walk(rows_.lower_bound(std::string(from)), rows_.end());
    } else {
      walk(std::make_reverse_iterator(rows_.upper_bound(std::string(from))), rows_.rend());
    }
    return absl::OkStatus();
  }

 private:
  std::map<std::string, std::string> rows_;
  std::deque<Batch> unsynced_;
  uint64_t synced_ = 0;
};

}  // namespace berth
