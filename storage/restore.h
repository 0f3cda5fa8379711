#pragma once

#include <cstdint>
#include <stop_token>
#include <string>

#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "berth/store/v1/records.pb.h"
#include "storage/backup_file.h"
#include "storage/verify.h"

namespace berth {

// Edits a backup's rows so that the server does not act on stale intentions, such as a drain whose
// deadline has long passed. Every row must be passed first to Inspect, and then to Revise.
class RestoreEditor {
 public:
  // With `manual_resume`, scheduling stays paused until an operator resumes it.
  RestoreEditor(absl::Time now, bool manual_resume) : now_(now), manual_resume_(manual_resume) {}

  absl::Status Inspect(const store::v1::BackupRow& row);
  absl::Status Revise(const store::v1::BackupHeader& header, store::v1::BackupRow& row);
  // Treats an existing store as a backup of unknown age, and returns the writes that edit it. Use
  // it instead of Inspect and Revise.
  absl::StatusOr<Batch> ReviseInPlace(const StoreReader& store);

  // Returns how many instances had their drain turned into a cordon.
  int64_t cordoned() const { return cordoned_; }

 private:
  void ReviseMeta(absl::Time backup_at, store::v1::Meta& meta) const;
  void ReviseInstance(store::v1::Instance& instance);

  const absl::Time now_;
  const bool manual_resume_;
  bool is_in_place_ = false;
  absl::flat_hash_set<std::string> retiring_;  // The ids of machines that were being retired.
  int64_t cordoned_ = 0;
};

struct Restored {
  BackupSummary backup;
  StoreReport store;
  int64_t cordoned = 0;
};

// Creates a store from a backup in `data_dir`, which must not have one. The file is verified before
// anything is written, and the new store before it is moved into place. An error or a stop leaves
// the folder as it was. Other files in it, such as keys, are not touched.
absl::StatusOr<Restored> Restore(const std::string& file, const std::string& data_dir,
                                 RestoreEditor editor, ModuleTables module_tables,
                                 const std::stop_token& stop);

}  // namespace berth
