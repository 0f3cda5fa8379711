#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "absl/time/time.h"
#include "berth/store/v1/archive.pb.h"
#include "model/table.h"
#include "storage/label_index.h"
#include "storage/overlay.h"

namespace berth {

// Totals that are damaged are counted again, so they must not keep a store from loading.
template <>
inline absl::StatusOr<store::v1::ArchiveTotals> Codec<store::v1::ArchiveTotals>::Decode(
    const State& /*state*/, absl::string_view /*bytes*/) {
  return store::v1::ArchiveTotals();
}

// Holds the size and the last number of each archived table, under that table's id.
inline constexpr Table<store::v1::ArchiveTotals> kArchiveTotalsTable({.id = 'A',
                                                                      .name = "archive total"});

struct ArchiveEntry {
  uint64_t number = 0;
  absl::Time at;
  std::string name;
  std::string record;
  // An entry that is added has all of its labels here. One that is read has only those whose rows
  // in the index it takes with it when it is dropped.
  std::vector<std::string> labels;
  bool damaged = false;  // The row cannot be read, so only its number is known.
};

// The records of one archived Table. They are numbered, and kept only on disk until they are too
// old or take too much room. The lowest numbers are dropped first. If the table has an index, a
// record can also be found by its name, which is unique in the table. If it has labels, the records
// with one label can be listed.
//
// No decision needs the history, so a damaged record never stops the server. Readers do not see it,
// it is logged and counted once, and it is dropped when it has become the oldest.
class ArchiveTable {
 public:
  ArchiveTable(Overlay& rows, const AnyTable& table, Retention retention)
      : rows_(rows), table_(table), retention_(retention) {}

  // Reads the totals, and counts them again if they are damaged or missing.
  absl::Status Load();
  void SetRetention(Retention retention);

  uint64_t last_number() const { return totals_.last_number(); }
  uint64_t last_dropped() const { return totals_.last_dropped(); }
  int64_t bytes() const { return totals_.bytes(); }
  int64_t max_bytes() const { return retention_.max_bytes; }
  // Returns how many damaged records have been met since the table was loaded.
  int64_t damaged_records() const { return damaged_records_; }
  bool was_recounted() const { return was_recounted_; }

  // Requires that the table has no record with the same number or name.
  // The second keeps the index of labels, and so is the one for a table that has them.
  void Add(ArchiveEntry entry);
  void AddAll(std::vector<ArchiveEntry> entries);
  // Requires an entry that is in the table, exactly as it was added or found.
  void Remove(const ArchiveEntry& entry);

  absl::StatusOr<std::optional<ArchiveEntry>> Find(absl::string_view name) const;
  absl::StatusOr<std::optional<ArchiveEntry>> Read(uint64_t number) const;
  // This is for a caller to whom a damaged record is not the same as none.
  absl::StatusOr<std::optional<ArchiveEntry>> FindEvenIfDamaged(absl::string_view name) const;

  // Takes the outcome of decoding an entry's record. If that failed, it reports the entry as
  // damaged and returns false, and the caller goes on as if the table did not have it.
  bool IsSound(const ArchiveEntry& entry, const absl::Status& decoding) const;

  // Both start at their first argument, inclusive, and go on for as long as `visit` returns true.
  absl::Status Scan(uint64_t number, Direction direction,
                    absl::FunctionRef<bool(ArchiveEntry&)> visit) const;
  absl::Status ScanNames(absl::string_view name,
                         absl::FunctionRef<bool(absl::string_view)> visit) const;

  // These work as Scan does, but skip records that lack the label. They do visit all records from
  // before the index was kept, so the caller must still check each.
  absl::Status ScanNumbers(absl::string_view label, uint64_t number, Direction direction,
                           absl::FunctionRef<bool(uint64_t)> visit) const;
  absl::Status ScanLabel(absl::string_view label, uint64_t number, Direction direction,
                         absl::FunctionRef<bool(ArchiveEntry&)> visit) const;

  // Returns the time at which Trim next has something to do.
  absl::Time next_trim() const;

  // Drops a bounded number of records that are past the retention.
  absl::Status Trim(absl::Time now);

  // Writes the totals, if they have changed. Call it before each commit.
  void WriteTotals();

 private:
  std::string TotalsKey() const;
  absl::Status Recount();
  ArchiveEntry Decode(absl::string_view key, absl::string_view value) const;
  void NoteDamage(uint64_t number, absl::string_view cause) const;
  void DropDamaged(const std::string& key, size_t value_bytes);
  int64_t BytesOverLimit() const;
  absl::Status DropExpired(absl::Time now);
  absl::Status SweepIndex();

  Overlay& rows_;
  const AnyTable& table_;
  LabelIndex labels_{rows_, table_.labels_id};
  Retention retention_;
  store::v1::ArchiveTotals totals_;
  bool totals_changed_ = false;
  bool was_recounted_ = false;
  // No record has a lower number. Trim starts here, past the tombstones of what it has dropped.
  uint64_t lowest_ = 0;
  absl::Time next_expiry_ = absl::InfinitePast();
  // A damaged record's name is not known, so once it is dropped the index is searched for it, a
  // slice at a time. This is the key at which that goes on.
  std::optional<std::string> sweep_from_;
  mutable absl::flat_hash_set<uint64_t> reported_;  // The numbers of the damaged records.
  mutable int64_t damaged_records_ = 0;
};

}  // namespace berth
