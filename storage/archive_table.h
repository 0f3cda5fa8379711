#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/time/time.h"
#include "berth/store/v1/archive.pb.h"
#include "model/table.h"
#include "storage/overlay.h"

namespace berth {

// Holds the size and the last number of each archived table, under that table's id.
inline constexpr Table<store::v1::ArchiveTotals> kArchiveTotalsTable({.id = 'A',
                                                                      .name = "archive total"});

struct ArchiveEntry {
  uint64_t number = 0;
  absl::Time at;
  std::string name;
  std::string record;
};

// The records of one archived Table. They are numbered, and kept only on disk until they are too
// old or take too much room. The lowest numbers are dropped first. If the table has an index, a
// record can also be found by its name, which is unique in the table.
class ArchiveTable {
 public:
  ArchiveTable(Overlay& rows, const AnyTable& table, Retention retention)
      : rows_(rows), table_(table), retention_(retention) {}

  absl::Status Load();

  uint64_t last_number() const { return totals_.last_number(); }
  uint64_t last_dropped() const { return totals_.last_dropped(); }
  int64_t bytes() const { return totals_.bytes(); }

  // Requires that the table has no record with the same number or name.
  void Add(ArchiveEntry entry);
  // Requires an entry that is in the table, exactly as it was added or found.
  void Remove(const ArchiveEntry& entry);

  absl::StatusOr<std::optional<ArchiveEntry>> Find(absl::string_view name) const;

  // Both start at their first argument, inclusive, and go on for as long as `visit` returns true.
  absl::Status Scan(uint64_t number, Direction direction,
                    absl::FunctionRef<bool(ArchiveEntry&)> visit) const;
  absl::Status ScanNames(absl::string_view name,
                         absl::FunctionRef<bool(absl::string_view)> visit) const;

  // Returns the time at which Trim next has something to do.
  absl::Time next_trim() const;

  // Drops a bounded number of records that are past the retention.
  absl::Status Trim(absl::Time now);

  // Writes the totals, if they have changed. Call it before each commit.
  void WriteTotals();

 private:
  std::string TotalsKey() const;

  Overlay& rows_;
  const AnyTable& table_;
  const Retention retention_;
  store::v1::ArchiveTotals totals_;
  bool totals_changed_ = false;
  // No record has a lower number. Trim starts here, past the tombstones of what it has dropped.
  uint64_t lowest_ = 0;
  absl::Time next_expiry_ = absl::InfinitePast();
};

}  // namespace berth
