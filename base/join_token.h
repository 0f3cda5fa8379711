#pragma once

#include <optional>
#include <string>

#include "absl/strings/string_view.h"

// What a server and an agent must agree on, for a host to join.
namespace berth {

// A host's own secret, which the agent chooses.
inline constexpr size_t kHostKeyBytes = 32;

// "berth1.ID.PROOF.TRUST". Only the proof is secret.
struct JoinToken {
  static constexpr size_t kProofDigits = 40;
  // The values of `trust`, besides the fingerprint of the server's CA.
  static constexpr absl::string_view kNoTls = "plain";
  static constexpr absl::string_view kSystemCas = "system";

  static std::optional<JoinToken> Parse(absl::string_view text);
  std::string ToString() const;

  std::string id;
  std::string proof;
  std::string trust;
};

}  // namespace berth
