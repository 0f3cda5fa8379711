#pragma once

#include <initializer_list>
#include <optional>
#include <string>

#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "model/ids.h"
#include "protocol/join_token.h"

namespace berth {
struct SecurityContext;
}  // namespace berth

namespace berth::joining {

// The contents of a credential. Its signature also binds it to an instance id and a host's key.
struct HostCredential {
  absl::Time issued_at;
  absl::Time expires_at;
  std::string cluster;
  std::string host_id;
};

// Makes and checks join tokens and host credentials, on the engine's thread. The signing key is
// derived from the master key. So they need nothing from the engine's random source, they are never
// stored, and a store that was restored from before they were issued still accepts them.
class TokenSigner {
 public:
  explicit TokenSigner(SecurityContext& security) : security_(security) {}

  // `subject` is what the token is valid for, such as a cluster. The proof covers it and the id.
  std::string Token(absl::string_view id, absl::string_view subject);
  bool Verifies(const JoinToken& token, absl::string_view subject);
  // Returns the part of a token that tells an agent how to verify the server's certificate.
  std::string Trust() const;
  // Returns an id for a token, which differs whenever `seed` does.
  std::string TokenId(absl::string_view seed);

  std::string Issue(const HostCredential& credential, InstanceId instance,
                    absl::string_view key_digest);
  // Returns nothing unless the credential was issued for this instance and key. The caller checks
  // whether it has expired.
  std::optional<HostCredential> Read(absl::string_view credential, InstanceId instance,
                                     absl::string_view key_digest);

 private:
  std::string Proof(absl::string_view id, absl::string_view subject);
  std::string Sign(std::initializer_list<absl::string_view> parts);

  SecurityContext& security_;
  // The key is derived on first use, so that a server that never signs makes no master key file.
  std::string key_;
};

}  // namespace berth::joining
