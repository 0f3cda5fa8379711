#pragma once

#include <absl/container/flat_hash_set.h>

#include <deque>
#include <map>
#include <string>
#include <tuple>
#include <utility>

#include "base/check.h"
#include "storage/store.h"

namespace berth {

// A disk that syncs when it is told to, and loses the rest in a crash. Its cache has only the rows
// that were read since they were written, so every use of the history meets a cold read.
class MemoryStore final : public StoreReader, public CommitLog {
 public:
  MemoryStore() = default;
  MemoryStore(const MemoryStore& other) { *this = other; }
  MemoryStore& operator=(const MemoryStore& other) {
    if (this != &other)
      std::tie(rows_, unsynced_, synced_) = std::tie(other.rows_, other.unsynced_, other.synced_);
    in_cache_.clear();
    return *this;
  }

  void Append(uint64_t /*epoch*/, uint64_t sequence, Batch batch) override {
    BERTH_CHECK(sequence == synced_ + unsynced_.size() + 1);
    unsynced_.push_back(std::move(batch));
  }

  // Syncs up to this many batches, and returns the sequence number of the last.
  uint64_t Sync(size_t batches = SIZE_MAX) {
    for (; batches > 0 && !unsynced_.empty(); unsynced_.pop_front(), --batches, ++synced_) {
      for (auto& [key, value] : unsynced_.front()) {
        in_cache_.erase(key);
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
    in_cache_.emplace(key);
    const auto found = rows_.find(std::string(key));
    return found == rows_.end() ? std::nullopt : std::optional(found->second);
  }

  absl::Status Scan(absl::string_view from, Direction direction, RowVisitor visit) const override {
    Walk(from, direction, [&](absl::string_view key, absl::string_view value) {
      in_cache_.emplace(key);
      return visit(key, value);
    });
    return absl::OkStatus();
  }

  const StoreReader& cached() const override { return cache_; }

  // Returns how many rows have been read since the last call, and empties the cache.
  size_t TakeRowsRead() { return std::exchange(in_cache_, {}).size(); }

 private:
  struct Cache final : StoreReader {
    explicit Cache(const MemoryStore& disk) : disk(disk) {}

    uint64_t opening_sequence() const override { return disk.opening_sequence(); }

    absl::StatusOr<std::optional<std::string>> Get(absl::string_view key) const override {
      const auto found = disk.rows_.find(std::string(key));
      if (found == disk.rows_.end()) return std::nullopt;
      if (!disk.in_cache_.contains(key)) return ColdRead();
      return found->second;
    }

    absl::Status Scan(absl::string_view from, Direction direction,
                      RowVisitor visit) const override {
      bool cold = false;
      disk.Walk(from, direction, [&](absl::string_view key, absl::string_view value) {
        cold = !disk.in_cache_.contains(key);
        return !cold && visit(key, value);
      });
      return cold ? ColdRead() : absl::OkStatus();
    }

    const MemoryStore& disk;
  };

  void Walk(absl::string_view from, Direction direction, RowVisitor visit) const {
    const auto walk = [&](auto row, auto end) {
      while (row != end && row->first.front() == from.front() && visit(row->first, row->second))
        ++row;
    };
    if (direction == Direction::kForward) {
      walk(rows_.lower_bound(std::string(from)), rows_.end());
    } else {
      walk(std::make_reverse_iterator(rows_.upper_bound(std::string(from))), rows_.rend());
    }
  }

  mutable absl::flat_hash_set<std::string> in_cache_;
  const Cache cache_{*this};
  std::map<std::string, std::string> rows_;
  std::deque<Batch> unsynced_;
  uint64_t synced_ = 0;
};

}  // namespace berth
