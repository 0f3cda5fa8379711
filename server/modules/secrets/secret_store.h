#pragma once

#include <map>
#include <string>

#include "model/table.h"
#include "model/transaction.h"
#include "scheduler/core/delay_queue.h"
#include "server/engine/component.h"
#include "server/modules/secrets/secret_versions.h"
#include "server/rpc/arns.h"

namespace berth {
struct Caller;
struct SecurityContext;
}  // namespace berth

namespace berth::secrets {

inline constexpr Table<Secret> kSecretTable({.id = 'x', .name = "secret", .needs_key_files = true},
                                            [](const auto& secret) {
                                              return Joined(secret.cluster(), secret.name());
                                            });

// Holds the stored secrets, which stay encrypted in memory too. A secret's scope is its cluster, or
// the empty text if it has none. A change is made to a copy of the record, which is then given to
// Put. The object belongs to the engine's thread.
class SecretStore final : public Component {
 public:
  struct Scope {
    std::map<std::string, Secret> secrets;  // By name.
    std::map<std::string, std::string> names_by_arn;
    size_t bytes = 0;
  };

  static constexpr size_t kMaxPerCluster = 10'000;
  static constexpr size_t kMaxBytesPerCluster = size_t{16} << 20;

  SecretStore(Transaction& transaction, SecurityContext& security, const Arns& arns);

  // Fails if the master key cannot decrypt the secret, unless such secrets are to be discarded.
  absl::Status Load(Secret secret);

  // Purges the secrets whose recovery window has ended.
  void BeforeScheduling() override;
  absl::Time next_due() const override { return purges_.next(); }

  const std::map<std::string, Scope>& scopes() const { return scopes_; }

  // Returns the secret that the reference names in one scope, or null. An ARN names a secret only
  // if the secret was stored under it, or if it is the ARN that Berth gives that secret.
  const Secret* Find(const std::string& scope, const SecretReference& reference) const;
  // Returns the secret that a task of the template would get in `cluster`: the cluster's own if
  // there is one, and otherwise one that has no cluster. A team's definition never gets an unshared
  // one.
  const Secret* Resolve(const std::string& cluster, const TaskTemplate& task,
                        const SecretReference& reference) const;
  absl::StatusOr<std::string> Decrypt(const Secret& secret, const SecretVersion& version) const;

  // Returns a record with no version, which is not stored yet.
  absl::StatusOr<Secret> New(const std::string& scope, const SecretReference& reference,
                             const Caller& maker);
  // Checks a value, and adds it to a record as a new version. `field` names the value in an error.
  absl::Status AddValue(Secret& secret, absl::string_view field, absl::string_view value,
                        const std::string& id = "", std::span<const std::string> labels = {});
  // Stores a record, unless that would take its scope further past a limit.
  absl::StatusOr<const Secret*> Put(Secret secret);
  // Stores a record, whatever the limits.
  const Secret& Store(Secret secret);
  void Erase(const Secret& secret);

 private:
  bool IsOwnArn(const SecretReference& reference) const;
  void EraseScope(const std::string& cluster);
  const Secret& Cache(Secret secret);
  void Uncache(const Secret& secret);

  Transaction& transaction_;
  SecurityContext& security_;
  const Arns& arns_;
  std::map<std::string, Scope> scopes_;
  DelayQueue<std::pair<std::string, std::string>> purges_;  // By scope and name.
};

}  // namespace berth::secrets
