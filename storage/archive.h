#pragma once

#include <absl/container/flat_hash_map.h>

#include <map>
#include <optional>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "berth/store/v1/archive.pb.h"
#include "model/transaction.h"
#include "storage/archive_table.h"
#include "storage/overlay.h"

namespace berth {

struct ArchiveLimits {
  Retention history{absl::Hours(7 * 24), int64_t{1024} << 20};
  int64_t max_event_bytes = int64_t{64} << 20;
  int64_t max_tail_bytes = int64_t{512} << 20;
};

template <>
absl::StatusOr<store::v1::Events> Codec<store::v1::Events>::Decode(const State& state,
                                                                   absl::string_view bytes);

// Returns the label of the runs that have an event of this cluster, and of this kind if one is
// given.
inline std::string EventLabel(absl::string_view cluster, absl::string_view kind = "") {
  return Joined(cluster, kind);
}

// A run of events is numbered by the last event in it.
inline constexpr Table<store::v1::Events> kEventTable(
    {.id = 'E', .name = "run of events", .archived = true, .labels_id = 'B'});

// A stored event in the same form for every kind. It refers to the event's own strings.
struct EventView {
  absl::string_view kind;
  absl::string_view record;
  absl::InlinedVector<absl::string_view, 2> clusters;
};

EventView ViewOf(const store::v1::Event& event);

// The history that the server keeps on disk but not in memory. It belongs to the engine's thread,
// and its writes go in the same batches as those of the live state.
class Archive {
 public:
  explicit Archive(const StoreReader& store) : rows_(store) {}

  // Adds the tables that commits are archived in.
  static void AddTables(const ArchiveLimits& limits, TableSet& tables);
  // Opens every archived table in the set. Call it once, before anything else.
  absl::Status Load(const TableSet& tables);
  // Gives each table the retention that it has in the set.
  void SetRetention(const TableSet& tables);

  ArchiveTable& Of(const AnyTable& table) { return tables_.at(table.id); }
  const ArchiveTable& Of(const AnyTable& table) const { return tables_.at(table.id); }

  // Returns the record with this name, or nothing if it was never added, was dropped or is damaged.
  template <typename Record>
  absl::StatusOr<std::optional<Record>> Find(const State& state, const Table<Record>& table,
                                             absl::string_view name) const {
    ASSIGN_OR_RETURN(const std::optional<ArchiveEntry> entry, Of(table).Find(name));
    if (!entry) return std::nullopt;
    absl::StatusOr<Record> record = Codec<Record>::Decode(state, entry->record);
    if (!Of(table).IsSound(*entry, record.status())) return std::nullopt;
    return *std::move(record);
  }

  // Returns a number that none of the cluster's events is above.
  uint64_t LastEventIn(absl::string_view cluster) const;
  // Returns a number that no event of this kind is above, in any cluster.
  uint64_t LastEventOf(absl::string_view kind) const;

  // The rows of all tables, which can be made to read only what is cached.
  Overlay& rows() { return rows_; }

  // Returns how many damaged records all the tables have met since they were loaded.
  int64_t damaged_records() const;

  // Returns the time at which Trim next has something to do.
  absl::Time next_trim() const;
  absl::Status Trim(absl::Time now);
  // Returns whether anything has been added or dropped since the last Seal.
  bool has_open_writes() const { return rows_.has_open_writes(); }

  // Archives the records that left the live state in `commit`, and records an event for each
  // change. It returns everything that must be written under `sequence`, which may be nothing.
  Batch Seal(Commit commit, absl::Time now, uint64_t sequence);

  void OnDurable(uint64_t sequence) { rows_.OnDurable(sequence); }

 private:
  void RecordEvents(Commit& commit, absl::Time now);

  Overlay rows_;
  std::map<char, ArchiveTable> tables_;  // By id.
  uint64_t last_event_at_load_ = 0;
  absl::flat_hash_map<std::string, uint64_t> last_events_;    // By cluster, since the load.
  absl::flat_hash_map<std::string, uint64_t> last_of_kinds_;  // By kind, since the load.
};

}  // namespace berth
