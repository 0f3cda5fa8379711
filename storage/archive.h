#pragma once

#include <array>

#include "berth/store/v1/archive.pb.h"
#include "model/transaction.h"
#include "storage/archive_table.h"
#include "storage/overlay.h"

namespace berth {

struct ArchiveLimits {
  Retention history{absl::Hours(7 * 24), int64_t{1024} << 20};
  int64_t max_event_bytes = int64_t{64} << 20;
  int64_t max_tail_bytes = int64_t{512} << 20;
  int32_t tail_bytes_per_container = 64 << 10;
};

// The history that the server keeps on disk but not in memory. It belongs to the engine's thread,
// and its writes go in the same batches as those of the live state.
class Archive {
 public:
  static constexpr absl::Duration kIdempotencyRecordLife = absl::Hours(24);

  Archive(const StoreReader& store, const ArchiveLimits& limits);

  absl::Status Load();

  // store::v1::Task, numbered by stop ordinal and named by id.
  const ArchiveTable& stopped_tasks() const { return stopped_tasks_; }
  // store::v1::Instance, named by id.
  const ArchiveTable& former_instances() const { return former_instances_; }
  // store::v1::Events, numbered by the last of their events.
  const ArchiveTable& events() const { return events_; }
  // store::v1::FinishedJob, named by id.
  const ArchiveTable& finished_jobs() const { return finished_jobs_; }
  // store::v1::JobRun, named by the array's id and the child's index.
  const ArchiveTable& finished_children() const { return finished_children_; }
  // store::v1::Receipt, named by cluster and client token.
  ArchiveTable& idempotency_records() { return idempotency_records_; }
  // agent::v1::TaskTail, named by the task's id.
  ArchiveTable& log_tails() { return log_tails_; }
  int32_t tail_bytes_per_container() const { return tail_bytes_per_container_; }

  // Returns the time at which Trim next has something to do.
  absl::Time next_trim() const;
  absl::Status Trim(absl::Time now);

  // Archives the records that left the live state in `commit`, and records an event for each
  // change. It returns everything that must be written under `sequence`, which may be nothing.
  Batch Seal(Commit commit, absl::Time now, uint64_t sequence);

  void OnDurable(uint64_t sequence) { rows_.OnDurable(sequence); }

 private:
  void RecordEvents(Commit& commit, absl::Time now);

  Overlay rows_;
  ArchiveTable stopped_tasks_;
  ArchiveTable former_instances_;
  ArchiveTable events_;
  ArchiveTable idempotency_records_;
  ArchiveTable finished_jobs_;
  ArchiveTable finished_children_;
  ArchiveTable log_tails_;
  const int32_t tail_bytes_per_container_;
  const std::array<ArchiveTable*, 7> tables_{
      &stopped_tasks_, &former_instances_,  &events_,   &idempotency_records_,
      &finished_jobs_, &finished_children_, &log_tails_};
};

}  // namespace berth
