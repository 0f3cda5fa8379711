#include "storage/archive.h"

#include <algorithm>

#include "base/status.h"
#include "berth/store/v1/archive.pb.h"

namespace berth {
namespace {

// Events are stored in runs. A watcher always reads a whole run, so runs are kept small.
constexpr int kMaxEventsPerRun = 128;
constexpr size_t kMaxBytesPerRun = size_t{64} * 1024;

}  // namespace

Archive::Archive(const StoreReader& store, const ArchiveLimits& limits)
    : rows_(store),
      stopped_tasks_(rows_, Table::kStoppedTask, Table::kStoppedTaskName, limits.history),
      former_instances_(rows_, Table::kFormerInstance, Table::kFormerInstanceName,
                        {limits.history.max_age, limits.history.max_bytes / 8}),
      events_(rows_, Table::kEvents, std::nullopt,
              {limits.history.max_age, limits.max_event_bytes}),
      idempotency_records_(rows_, Table::kIdempotencyRecord, Table::kIdempotencyRecordName,
                           {kIdempotencyRecordLife, limits.history.max_bytes / 4}),
      finished_jobs_(rows_, Table::kFinishedJob, Table::kFinishedJobName, limits.history),
      finished_children_(rows_, Table::kFinishedChild, Table::kFinishedChildName,
                         {limits.history.max_age, limits.history.max_bytes / 2}),
      log_tails_(rows_, Table::kLogTail, Table::kLogTailName,
                 {limits.history.max_age, limits.max_tail_bytes}),
      tail_bytes_per_container_(limits.tail_bytes_per_container) {}

absl::Status Archive::Load() {
  for (ArchiveTable* table : tables_) RETURN_IF_ERROR(table->Load());
  return absl::OkStatus();
}

absl::Time Archive::next_trim() const {
  absl::Time next = absl::InfiniteFuture();
  for (const ArchiveTable* table : tables_) next = std::min(next, table->next_trim());
  return next;
}

absl::Status Archive::Trim(absl::Time now) {
  for (ArchiveTable* table : tables_) RETURN_IF_ERROR(table->Trim(now));
  return absl::OkStatus();
}

Batch Archive::Seal(Commit commit, absl::Time now, uint64_t sequence) {
  for (const ChangedRecord& task : commit.tasks) {
    if (task.archived) stopped_tasks_.Add({task.stop_ordinal, now, task.id, task.encoded});
  }
  const auto append = [&](ArchiveTable& table, const ChangedRecord& changed) {
    table.Add({table.last_number() + 1, now, changed.id, changed.encoded});
  };
  for (const ChangedRecord& instance : commit.instances) {
    if (instance.archived) append(former_instances_, instance);
  }
  for (const ChangedRecord& child : commit.children) append(finished_children_, child);
  for (const ChangedRecord& job : commit.jobs) append(finished_jobs_, job);
  RecordEvents(commit, now);
  for (ArchiveTable* table : tables_) table->WriteTotals();
  if (rows_.has_open_writes()) rows_.Seal(sequence, commit.batch);
  return std::move(commit.batch);
}

void Archive::RecordEvents(Commit& commit, absl::Time now) {
  store::v1::Events run;
  size_t bytes = 0;
  const auto file_run = [&] {
    events_.Add({events_.last_number() + run.events_size(), now, "", run.SerializeAsString()});
    run.Clear();
    bytes = 0;
  };
  const auto next_event = [&](ChangedRecord& changed) -> store::v1::Event& {
    if (run.events_size() == kMaxEventsPerRun || bytes >= kMaxBytesPerRun) file_run();
    bytes += changed.encoded.size();
    store::v1::Event& event = *run.add_events();
    event.set_cluster(changed.cluster);
    return event;
  };
  for (ChangedRecord& changed : commit.instances)
    next_event(changed).mutable_instance()->swap(changed.encoded);
  for (ChangedRecord& changed : commit.tasks)
    next_event(changed).mutable_task()->swap(changed.encoded);
  if (!run.events().empty()) file_run();
}

}  // namespace berth
