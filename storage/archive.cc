#include "storage/archive.h"

#include <absl/container/btree_set.h>

#include <algorithm>

#include "base/status.h"
#include "berth/store/v1/archive.pb.h"
#include "model/event_kinds.h"
#include "model/job_tables.h"
#include "model/state_tables.h"

namespace berth {
namespace {

// Events are stored in runs. A watcher always reads a whole run, so runs are kept small.
constexpr int kMaxEventsPerRun = 128;
constexpr size_t kMaxBytesPerRun = size_t{64} * 1024;

}  // namespace

template <>
absl::StatusOr<store::v1::Events> Codec<store::v1::Events>::Decode(const State& state,
                                                                   absl::string_view bytes) {
  store::v1::Events run;
  RETURN_IF_ERROR(ParseRecord(bytes, run));
  for (const store::v1::Event& event : run.events()) {
    if (event.has_task()) RETURN_IF_ERROR(Codec<Task>::Decode(state, event.task()).status());
    if (event.has_instance())
      RETURN_IF_ERROR(Codec<Instance>::Decode(state, event.instance()).status());
  }
  return run;
}

EventView ViewOf(const store::v1::Event& event) {
  if (event.has_task()) return {kTaskEvent, event.task(), {event.cluster()}};
  if (event.has_instance()) return {kInstanceEvent, event.instance(), {event.cluster()}};
  return {event.kind(), event.record(), {event.clusters().begin(), event.clusters().end()}};
}

void Archive::AddTables(const ArchiveLimits& limits, TableSet& tables) {
  const absl::Duration max_age = limits.history.max_age;
  const int64_t max_bytes = limits.history.max_bytes;
  tables.AddUnowned(kArchiveTotalsTable);  // Each ArchiveTable reads its own row.
  tables.AddArchived(kStoppedTaskTable, {max_age, max_bytes});
  tables.AddArchived(kFormerInstanceTable, {max_age, max_bytes / 8});
  tables.AddArchived(kFinishedJobTable, {max_age, max_bytes});
  tables.AddArchived(kFinishedChildTable, {max_age, max_bytes / 2});
  tables.AddArchived(kEventTable, {max_age, limits.max_event_bytes});
}

absl::Status Archive::Load(const TableSet& tables) {
  for (const auto& [table, load, retention] : tables.entries()) {
    if (!table->archived) continue;
    RETURN_IF_ERROR(tables_.try_emplace(table->id, rows_, *table, retention).first->second.Load());
  }
  last_event_at_load_ = Of(kEventTable).last_number();
  return absl::OkStatus();
}

void Archive::SetRetention(const TableSet& tables) {
  for (const auto& [table, load, retention] : tables.entries()) {
    if (table->archived) Of(*table).SetRetention(retention);
  }
}

uint64_t Archive::LastEventIn(absl::string_view cluster) const {
  const auto last = last_events_.find(cluster);
  return last == last_events_.end() ? last_event_at_load_ : last->second;
}

uint64_t Archive::LastEventOf(absl::string_view kind) const {
  const auto last = last_of_kinds_.find(kind);
  return last == last_of_kinds_.end() ? last_event_at_load_ : last->second;
}

int64_t Archive::damaged_records() const {
  int64_t damaged = 0;
  for (const auto& [id, table] : tables_) damaged += table.damaged_records();
  return damaged;
}

absl::Time Archive::next_trim() const {
  absl::Time next = absl::InfiniteFuture();
  for (const auto& [id, table] : tables_) next = std::min(next, table.next_trim());
  return next;
}

absl::Status Archive::Trim(absl::Time now) {
  for (auto& [id, table] : tables_) RETURN_IF_ERROR(table.Trim(now));
  return absl::OkStatus();
}

Batch Archive::Seal(Commit commit, absl::Time now, uint64_t sequence) {
  std::map<char, std::vector<ArchiveEntry>> added;  // By table.
  for (ArchivedRecord& record : commit.archived) {
    std::vector<ArchiveEntry>& entries = added[record.table->id];
    const uint64_t next = Of(*record.table).last_number() + entries.size() + 1;
    entries.push_back({record.number != 0 ? record.number : next, now, std::move(record.name),
                       std::move(record.encoded), std::move(record.labels)});
  }
  for (auto& [id, entries] : added) tables_.at(id).AddAll(std::move(entries));
  RecordEvents(commit, now);
  for (auto& [id, table] : tables_) table.WriteTotals();
  if (rows_.has_open_writes()) rows_.Seal(sequence, commit.batch);
  return std::move(commit.batch);
}

void Archive::RecordEvents(Commit& commit, absl::Time now) {
  ArchiveTable& events = Of(kEventTable);
  store::v1::Events run;
  size_t bytes = 0;
  const auto file_run = [&] {
    const uint64_t number = events.last_number() + run.events_size();
    absl::btree_set<std::pair<absl::string_view, absl::string_view>> subjects;
    absl::string_view previous_kind;
    for (const store::v1::Event& event : run.events()) {
      const EventView view = ViewOf(event);
      if (std::exchange(previous_kind, view.kind) != view.kind) last_of_kinds_[view.kind] = number;
      for (const absl::string_view cluster : view.clusters) {
        if (subjects.emplace(cluster, view.kind).second) subjects.emplace(cluster, "");
      }
    }
    std::vector<ArchiveEntry> entry{{number, now, ""}};
    entry[0].record = run.SerializeAsString();
    for (const auto& [cluster, kind] : subjects) {
      entry[0].labels.push_back(EventLabel(cluster, kind));
      if (kind.empty()) last_events_[cluster] = number;
    }
    events.AddAll(std::move(entry));
    run.Clear();
    bytes = 0;
  };
  const auto next_event = [&](const std::string& record) -> store::v1::Event& {
    if (run.events_size() == kMaxEventsPerRun || bytes >= kMaxBytesPerRun) file_run();
    bytes += record.size();
    return *run.add_events();
  };
  for (auto& [cluster, encoded] : commit.instances) {
    store::v1::Event& event = next_event(encoded);
    event.set_cluster(std::move(cluster));
    event.set_instance(std::move(encoded));
  }
  for (auto& [cluster, encoded] : commit.tasks) {
    store::v1::Event& event = next_event(encoded);
    event.set_cluster(std::move(cluster));
    event.set_task(std::move(encoded));
  }
  for (auto& [kind, clusters, encoded] : commit.events) {
    store::v1::Event& event = next_event(encoded);
    event.set_kind(std::string(kind));
    event.mutable_clusters()->Add(clusters.begin(), clusters.end());
    event.set_record(std::move(encoded));
  }
  if (!run.events().empty()) file_run();
}

}  // namespace berth
