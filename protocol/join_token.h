#pragma once

#include <optional>
#include <string>

#include "absl/strings/string_view.h"

// The server and the agent share these definitions, which a host needs to join a cluster.
namespace berth {

// The size of the secret key that an agent generates for its host.
inline constexpr size_t kHostKeyBytes = 32;

// A join token is written "berth1.ID.PROOF.TRUST". Only the proof is secret.
struct JoinToken {
  static constexpr size_t kProofDigits = 40;
  // `trust` is one of these two words, or the fingerprint of the server's CA.
  static constexpr absl::string_view kNoTls = "plain";
  static constexpr absl::string_view kSystemCas = "system";

  static std::optional<JoinToken> Parse(absl::string_view text);
  std::string ToString() const;

  std::string id;
  std::string proof;
  std::string trust;
};

}  // namespace berth
