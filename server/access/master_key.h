#pragma once

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace berth {

// The key that seals the secrets in the store. Its file is outside the store and its backups, and
// holds 32 bytes in base64. For one thread at a time.
class MasterKey {
 public:
  // A key that lasts as long as the process.
  MasterKey();
  // Touches the file only when the key is first needed.
  explicit MasterKey(std::filesystem::path file) : file_(std::move(file)) {}

  // Makes the file if there is none. So whoever keeps sealed records must unseal them at start, and
  // fail if it cannot: or a lost key would be replaced unnoticed. `context` is as for berth::Seal.
  absl::StatusOr<std::string> Seal(absl::string_view context, absl::string_view plain);

  // FAILED_PRECONDITION, with the file and the remedy, if the key is missing or is another.
  absl::StatusOr<std::string> Unseal(absl::string_view context, absl::string_view sealed);

  // A key for `purpose` that follows from this one alone, so that what it signs holds in any copy
  // of the store. Makes the file if there is none.
  absl::StatusOr<std::string> Derive(absl::string_view purpose);

  // Whether one of these returned it. Such an error does not mean that the store is damaged.
  static bool IsOwnError(const absl::Status& status);

  // Reads the file, or makes it if there is none.
  absl::Status Provide();

 private:
  // NOT_FOUND if there is no file.
  absl::Status Read();
  absl::Status Make();

  std::filesystem::path file_;
  std::string key_;
};

}  // namespace berth
