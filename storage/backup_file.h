#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "berth/store/v1/backup.pb.h"
#include "storage/store.h"

// A backup is the store's rows, and has nothing of the database that held them:
//
//   "berth backup 1\n"
//   for each BackupFrame: its size (8 bytes, big-endian), the frame, and a SHA-256
//
// Each SHA-256 is of the one before it and the frame, so a frame cannot be changed, dropped or
// moved unnoticed. A file that stops short lacks its BackupEnd.
namespace berth {

// Encodes a snapshot of a store as a backup file, one bounded part at a time.
class BackupEncoder {
 public:
  // A part ends with the row that takes it past this size.
  static constexpr size_t kPartBytes = size_t{512} << 10;

  BackupEncoder(const StoreReader& snapshot, absl::Time taken_at)
      : snapshot_(snapshot), taken_at_(taken_at) {}

  bool done() const { return done_; }
  // Returns the file's next bytes. It requires that done() is false.
  absl::StatusOr<std::string> Next();

 private:
  absl::StatusOr<std::string> Opening();
  std::string Framed(const store::v1::BackupFrame& frame);

  const StoreReader& snapshot_;
  const absl::Time taken_at_;
  std::string next_key_;  // Empty until the header has been encoded.
  std::string digest_;
  uint64_t rows_ = 0;
  bool done_ = false;
};

struct BackupSummary {
  store::v1::BackupHeader header;
  uint64_t rows = 0;
  uint64_t bytes = 0;
};

using RowsVisitor =
    absl::FunctionRef<absl::Status(const store::v1::BackupHeader&, store::v1::BackupRows&)>;

// Reads a whole backup, and passes each frame of rows to `visit` once its checksum has been
// verified. Rows may be missing unless the result is OK. Errors refer to the file as `name`.
absl::StatusOr<BackupSummary> ReadBackup(const std::string& path, const std::string& name,
                                         RowsVisitor visit);

// Verifies a backup as ReadBackup does, without using its rows.
absl::StatusOr<BackupSummary> CheckBackup(const std::string& path, const std::string& name);

// Returns whether the file begins like a backup of any version.
bool LooksLikeBackup(const std::string& path);

}  // namespace berth
