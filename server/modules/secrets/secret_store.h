#pragma once

#include <map>
#include <string>

#include "berth/store/v1/trust.pb.h"
#include "model/table.h"
#include "model/transaction.h"
#include "server/engine/component.h"
#include "server/modules/secrets/secret_reference.h"

namespace berth {
struct SecurityContext;
}  // namespace berth

namespace berth::secrets {

inline constexpr Table<store::v1::Secret> kSecretTable(
    {.id = 'x', .name = "secret", .needs_key_files = true},
    [](const auto& secret) { return Joined(secret.cluster(), secret.name()); });

// Holds the stored secrets, which stay encrypted in memory too. Each belongs to one cluster, or to
// all clusters if its `cluster` is empty. The object belongs to the engine's thread.
class SecretStore final : public Component {
 public:
  using Secret = store::v1::Secret;
  using Secrets = std::map<std::string, Secret>;

  static constexpr size_t kMaxPerCluster = 10'000;
  static constexpr size_t kMaxBytesPerCluster = size_t{16} << 20;

  SecretStore(Transaction& transaction, SecurityContext& security)
      : transaction_(transaction), security_(security) {}

  // Fails if the master key cannot decrypt the secret, unless such secrets are to be discarded.
  absl::Status Load(Secret secret);

  // `name` must have passed SecretName, and `value` must have passed CheckSecretValue.
  absl::StatusOr<const Secret*> Put(const std::string& cluster, const std::string& name,
                                    absl::string_view value);
  void Erase(const Secret& secret);

  // Returns the cluster's secrets, keyed by name.
  const Secrets& Of(const std::string& cluster) const;
  const Secret* Find(const std::string& cluster, const std::string& name) const;
  // Returns the secret that a task of `cluster` gets: the cluster's own if there is one, and
  // otherwise the one that all clusters share.
  const Secret* Resolve(const std::string& cluster, const SecretReference& reference) const;
  absl::StatusOr<std::string> Decrypt(const Secret& secret) const;

 private:
  struct Scope {
    Secrets secrets;
    size_t bytes = 0;
  };

  const Secret& Cache(Secret secret);

  Transaction& transaction_;
  SecurityContext& security_;
  std::map<std::string, Scope> scopes_;  // By cluster.
};

}  // namespace berth::secrets
