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

// Takes out of a backup's rows what would be acted on as if no time had passed. It is shown every
// row twice: first to Survey, then to Revise.
class RestoreEditor {
 public:
  // With `manual_hold`, only an operator lets scheduling resume.
  RestoreEditor(absl::Time now, bool manual_hold) : now_(now), manual_hold_(manual_hold) {}

  absl::Status Survey(const store::v1::BackupRow& row);
  absl::Status Revise(const store::v1::BackupHeader& header, store::v1::BackupRow& row);
  // Instead of those two: the writes that revise a store which is its own backup, of unknown age.
  absl::StatusOr<Batch> ReviseInPlace(const StoreReader& store);

  // The instances whose drain it has turned into a cordon.
  int64_t cordoned() const { return cordoned_; }

 private:
  void ReviseMeta(absl::Time backup_at, store::v1::Meta& meta) const;
  void ReviseInstance(store::v1::Instance& instance);

  const absl::Time now_;
  const bool manual_hold_;
  bool is_in_place_ = false;
  absl::flat_hash_set<std::string> retiring_;  // Machines.
  int64_t cordoned_ = 0;
};

struct Restored {
  BackupSummary backup;
  StoreReport store;
  int64_t cordoned = 0;
};

// Makes a store in `data_dir`, which must not have one, from a backup. The file is checked before
// anything is written, and the store before it takes its place. After an error or a stop, all is as
// it was. Other files in the folder, such as keys, are left alone.
absl::StatusOr<Restored> Restore(const std::string& file, const std::string& data_dir,
                                 RestoreEditor editor, const std::stop_token& stop);

}  // namespace berth
