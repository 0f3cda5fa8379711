#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace berth {

// The version of the keys and records that this build writes, and the newest that it reads.
inline constexpr int kFormatVersion = 1;

// The folder that a server keeps its store in, locked for as long as this object lives:
//
//   FORMAT     The format version. It is written last, so a folder that has it once had a store.
//   SEQUENCE   A sequence number that has been synced. A store that opens with less has lost data.
//   LOCK       Keeps a second server out.
//   db/        RocksDB.
//   logs/      Containers' output, unless the config puts it elsewhere. See server/logs.
class DataFolder {
 public:
  // Creates the folder if need be. Refuses one that is in use, or that has a newer format.
  static absl::StatusOr<std::unique_ptr<DataFolder>> Open(const std::string& path);
  // Opens a folder that already has a store, for reading only. It creates and changes nothing.
  static absl::StatusOr<std::unique_ptr<DataFolder>> Inspect(const std::string& path);
  ~DataFolder();

  std::filesystem::path database() const { return path_ / "db"; }

  // Returns whether a store was ever completely created in this folder.
  bool formatted() const { return formatted_; }
  absl::Status MarkFormatted();

  uint64_t noted_sequence() const { return noted_sequence_; }
  // Writes SEQUENCE without syncing it. After a power cut the file can be behind the store, but
  // never ahead of it.
  void NoteSequence(uint64_t sequence);

  // Returns whether the last sector of RocksDB's newest log is all zeros. That happens when power
  // is cut after the file system has recorded the log's size and before it has written the data.
  bool LogEndsInZeros() const;

  // These three make errors that name the folder, the cause and the remedy.
  absl::Status Damaged(absl::string_view cause) const;
  absl::Status Full(absl::string_view cause) const;
  absl::Status Unusable(absl::string_view cause) const;
  // Returns whether one of those three made `status`.
  static bool IsFolderError(const absl::Status& status);

 private:
  explicit DataFolder(std::filesystem::path path) : path_(std::move(path)) {}

  absl::Status Lock();
  absl::Status ReadFormat();
  absl::Status OpenSequence();
  absl::Status SystemError(absl::string_view action, int error) const;

  const std::filesystem::path path_;
  int lock_fd_ = -1;
  int sequence_fd_ = -1;
  bool formatted_ = false;
  uint64_t noted_sequence_ = 0;
};

}  // namespace berth
