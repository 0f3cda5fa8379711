#pragma once

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace berth {

// An access key as its holder has it.
struct KeyPair {
  static constexpr absl::string_view kIdPrefix = "BKEY";

  static KeyPair Generate();

  // From the profile "default" of a file in the format of ~/.aws/credentials. NOT_FOUND if there is
  // no file. An error repeats nothing that the file holds.
  static absl::StatusOr<KeyPair> Read(const std::filesystem::path& file);

  // What Read takes, and AWS tools too.
  std::string AsFile() const;

  // INVALID_ARGUMENT, naming `source`, unless it has the form that Generate gives.
  absl::Status Check(absl::string_view source) const;

  bool operator==(const KeyPair&) const = default;

  std::string id;
  std::string secret;
};

// Only such text may be repeated in a message: anything else could be a misplaced secret.
bool IsKeyId(absl::string_view text);

}  // namespace berth
