#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "base/file_descriptor.h"

namespace berth {

// Appends lines to STEM.jsonl, and rotates older ones through STEM.1.jsonl to STEM.7.jsonl, within
// `max_bytes` in all. It blocks, and only one thread at a time may use it.
class RotatingFile {
 public:
  static constexpr int kFiles = 8;

  RotatingFile(std::filesystem::path stem, int64_t max_bytes)
      : stem_(std::move(stem)), max_file_bytes_(max_bytes / kFiles) {}

  absl::Status Open();

  // Removes from `lines` what it has written. A failure leaves no part of a line in the file.
  absl::Status Append(std::string& lines);

  absl::Status Sync();

 private:
  std::string PathOf(int age) const;
  absl::Status Rotate();
  absl::Status Failure(absl::string_view verb) const;

  const std::filesystem::path stem_;
  const int64_t max_file_bytes_;
  std::optional<FileDescriptor> file_;
  int64_t size_ = 0;
  bool unsynced_ = false;
};

}  // namespace berth
