#pragma once

#include <initializer_list>
#include <optional>
#include <string>

#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "base/join_token.h"
#include "model/ids.h"

namespace berth {

struct Security;

// What a credential says of the host that holds a certain key, as a certain instance.
struct HostCredential {
  absl::Time issued_at;
  absl::Time expires_at;
  std::string cluster;
  std::string host_id;
};

// Makes and checks join tokens and host credentials, on the engine's thread. They are signed with a
// key that follows from the master key, so they take nothing from the engine's random source, no
// store holds them, and a store that is older than they are still accepts them.
class Signer {
 public:
  explicit Signer(Security& security) : security_(security) {}

  // `subject` is whatever, besides the id, the token is good for.
  std::string Token(absl::string_view id, absl::string_view subject);
  bool Verifies(const JoinToken& token, absl::string_view subject);
  // What a token tells an agent about the server's certificate.
  std::string Trust() const;
  // An id for a token, which differs whenever `seed` does.
  std::string TokenId(absl::string_view seed);

  std::string Issue(const HostCredential& credential, InstanceId instance,
                    absl::string_view key_digest);
  // Nothing unless it was issued for this instance and key. It may have expired.
  std::optional<HostCredential> Read(absl::string_view credential, InstanceId instance,
                                     absl::string_view key_digest);

 private:
  std::string Proof(absl::string_view id, absl::string_view subject);
  std::string Sign(std::initializer_list<absl::string_view> parts);

  Security& security_;
  std::string key_;  // Empty until it is needed, so that a server without it has no key file.
};

}  // namespace berth
