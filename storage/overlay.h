#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/btree_map.h"
#include "storage/cold_reads.h"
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
  absl::Status ScanBetween(absl::string_view from, absl::string_view to, RowVisitor visit) const;

  // While `missed` is not null, a read that needs the disk is added to it, and fails with ColdRead.
  void ReadOnlyCached(MissedReads* missed) {
    missed_ = missed;
    gathers_ = false;
  }
  bool has_missed() const { return missed_ != nullptr && !missed_->empty(); }
  // Says that what is read from now on is thrown away if any read is missed. A reader may then go
  // on past a record that is not cached, so that one trip to the disk fetches many.
  void GatherMisses() { gathers_ = true; }
  bool MayGoOnAfter(const absl::Status& failure) const {
    return gathers_ && IsColdRead(failure) && missed_->size() < kMaxGathered;
  }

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

  static constexpr size_t kMaxGathered = 256;

  const StoreReader& store() const { return missed_ == nullptr ? store_ : store_.cached(); }
  // Without `to`, the scan goes to the end of the table.
  absl::Status ScanRows(absl::string_view from, std::optional<absl::string_view> to,
                        Direction direction, RowVisitor visit) const;
  template <typename Iterator>
  absl::Status Merge(Iterator row, Iterator end, absl::string_view from,
                     std::optional<absl::string_view> to, Direction direction,
                     RowVisitor visit) const;

  const StoreReader& store_;
  absl::btree_map<std::string, Row> rows_;
  MissedReads* missed_ = nullptr;
  bool gathers_ = false;
  Batch open_;
  std::deque<Sealed> sealed_;
};

}  // namespace berth
