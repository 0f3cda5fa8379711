#pragma once

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace berth {

// The key that encrypts the secrets in the store. Its file holds 32 bytes in base64, and is kept
// outside the store and its backups. Only one thread at a time may use it.
class MasterKey {
 public:
  // Uses a random key that lasts as long as the process.
  MasterKey();
  // Touches the file only when the key is first needed.
  explicit MasterKey(std::filesystem::path file) : file_(std::move(file)) {}

  // Encrypts `plain`, and creates the key's file if there is none. So whoever stores sealed records
  // must unseal them at start and fail if it cannot, or a lost key would be replaced unnoticed.
  // `context` is as for berth::Seal.
  absl::StatusOr<std::string> Seal(absl::string_view context, absl::string_view plain);

  // Returns FAILED_PRECONDITION, with the file and the remedy, if the key is missing or wrong.
  absl::StatusOr<std::string> Unseal(absl::string_view context, absl::string_view sealed);

  // Derives a key for `purpose` from the master key alone, so that what it signs is valid with any
  // copy of the store. It creates the key's file if there is none.
  absl::StatusOr<std::string> Derive(absl::string_view purpose);

  // Whether the error came from a MasterKey. Such an error does not mean that the store is damaged.
  static bool IsKeyError(const absl::Status& status);

  // Reads the file, or makes it if there is none.
  absl::Status LoadOrCreate();

 private:
  // Returns NOT_FOUND if there is no file.
  absl::Status Read();
  absl::Status Make();

  std::filesystem::path file_;
  std::string key_;
};

}  // namespace berth
