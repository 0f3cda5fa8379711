#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/btree_map.h"
#include "storage/store.h"

namespace berth {

// A view of the store as it will be once every write made so far is durable. It lets the engine
// read its own writes to tables that it does not keep in memory.
class Overlay {
 public:
  explicit Overlay(const StoreReader& store) : store_(store) {}

  // Writes a row, or erases it if `value` is empty.
  void Put(std::string key, std::optional<std::string> value);

  // These work as StoreReader's do. `visit` must not write.
  absl::StatusOr<std::optional<std::string>> Get(absl::string_view key) const;
  absl::Status Scan(absl::string_view from, Direction direction, RowVisitor visit) const;

  bool has_open_writes() const { return !open_.empty(); }

  // Adds the writes made since the last call to the batch that will have this sequence number.
  void Seal(uint64_t sequence, Batch& batch);

  // Drops the writes up to `sequence`, which the store now has.
  void OnDurable(uint64_t sequence);

 private:
  struct Row {
    std::optional<std::string> value;
    int32_t writes = 0;  // How many writes to the row are not yet durable.
  };

  struct Sealed {
    uint64_t sequence;
    std::vector<std::string> keys;
  };

  template <typename Iterator>
  absl::Status Merge(Iterator row, Iterator end, absl::string_view from, Direction direction,
                     RowVisitor visit) const;

  const StoreReader& store_;
  absl::btree_map<std::string, Row> rows_;
  Batch open_;
  std::deque<Sealed> sealed_;
};

}  // namespace berth
