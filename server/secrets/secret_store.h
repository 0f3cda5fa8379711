#pragma once

#include <map>
#include <string>

#include "berth/store/v1/trust.pb.h"
#include "model/transaction.h"
#include "server/secrets/secret_reference.h"
#include "storage/store.h"

namespace berth {

struct Security;

// The stored secrets, on the engine's thread. They stay sealed in memory too. Each belongs to one
// cluster, or with an empty `cluster` to all.
class SecretStore {
 public:
  using Secret = store::v1::Secret;
  using Secrets = std::map<std::string, Secret>;

  static constexpr size_t kMaxPerCluster = 10'000;
  static constexpr size_t kMaxBytesPerCluster = size_t{16} << 20;

  SecretStore(Transaction& transaction, Security& security)
      : transaction_(transaction), security_(security) {}

  // Fails if the master key does not open them.
  absl::Status Load(const StoreReader& store);

  // `name` has passed SecretName, and `value` CheckSecretValue.
  absl::StatusOr<const Secret*> Put(const std::string& cluster, const std::string& name,
                                    absl::string_view value);
  void Erase(const Secret& secret);

  // By name.
  const Secrets& Of(const std::string& cluster) const;
  const Secret* Find(const std::string& cluster, const std::string& name) const;
  // What a task of that cluster gets: the cluster's own secret, or else that of all clusters.
  const Secret* Resolve(const std::string& cluster, const SecretReference& reference) const;
  absl::StatusOr<std::string> Reveal(const Secret& secret) const;

 private:
  struct Scope {
    Secrets secrets;
    size_t bytes = 0;
  };

  const Secret& Keep(Secret secret);

  Transaction& transaction_;
  Security& security_;
  std::map<std::string, Scope> scopes_;  // By cluster.
};

}  // namespace berth
