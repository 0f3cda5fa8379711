#pragma once

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace berth {

// An access key's id and secret, as a client holds them.
struct KeyPair {
  static constexpr absl::string_view kIdPrefix = "BKEY";

  static KeyPair Generate();

  // Reads the profile "default" of a file in the format of ~/.aws/credentials. It returns NOT_FOUND
  // if there is no file. An error never quotes the file's contents.
  static absl::StatusOr<KeyPair> Read(const std::filesystem::path& file);

  // Returns the text of a file that both Read and AWS's tools accept.
  std::string AsFile() const;

  // Returns INVALID_ARGUMENT, naming `source`, unless the key has the form that Generate gives.
  absl::Status Check(absl::string_view source) const;

  bool operator==(const KeyPair&) const = default;

  std::string id;
  std::string secret;
};

// Whether `text` has the form of a key's id. Only such text may be quoted in a message, because
// anything else could be a misplaced secret.
bool IsKeyId(absl::string_view text);

// UNAUTHENTICATED, for an id that is not that of a key in force.
absl::Status UnknownKey(absl::string_view id);

}  // namespace berth
