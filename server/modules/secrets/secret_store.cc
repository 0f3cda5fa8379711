#include "server/modules/secrets/secret_store.h"

#include "base/log.h"
#include "base/status.h"
#include "base/text.h"
#include "server/auth/security_context.h"
#include "server/rpc/errors.h"

namespace berth::secrets {
namespace {

// A value is encrypted together with its row's key, so that it cannot be moved to another secret.
std::string ContextOf(const SecretStore::Secret& secret) {
  return kSecretTable.RowKey(kSecretTable.KeyOf(secret));
}

}  // namespace

absl::Status SecretStore::Load(Secret secret) {
  absl::Status opening = Decrypt(secret).status();
  if (security_.discard_sealed && absl::IsFailedPrecondition(opening)) {
    Log(LogLevel::kWarning, "discarded a secret that the master key does not open",
        {{"cluster", secret.cluster()}, {"name", secret.name()}});
    transaction_.Erase(kSecretTable, secret);
    return absl::OkStatus();
  }
  if (opening.ok()) Cache(std::move(secret));
  return opening;
}

absl::StatusOr<const SecretStore::Secret*> SecretStore::Put(const std::string& cluster,
                                                            const std::string& name,
                                                            absl::string_view value) {
  const Secret* earlier = Find(cluster, name);
  Secret secret;
  secret.set_cluster(cluster);
  secret.set_name(name);
  secret.set_updated_at(absl::ToUnixMicros(transaction_.now()));
  secret.set_created_at(earlier != nullptr ? earlier->created_at() : secret.updated_at());
  secret.set_version(earlier != nullptr ? earlier->version() + 1 : 1);
  ASSIGN_OR_RETURN(*secret.mutable_sealed(), security_.master_key.Seal(ContextOf(secret), value));

  const Scope& scope = scopes_[cluster];
  const size_t others = scope.bytes - (earlier != nullptr ? earlier->sealed().size() : 0);
  if ((earlier == nullptr && scope.secrets.size() >= kMaxPerCluster) ||
      others + secret.sealed().size() > kMaxBytesPerCluster) {
    return InvalidParameter("name", "a cluster may have ", Counted(kMaxPerCluster, "secret"),
                            ", of ", kMaxBytesPerCluster >> 20,
                            " MiB in all; delete some, or serve them through a hook");
  }
  transaction_.Put(kSecretTable, secret);
  return &Cache(std::move(secret));
}

const SecretStore::Secret& SecretStore::Cache(Secret secret) {
  Scope& scope = scopes_[secret.cluster()];
  Secret& kept = scope.secrets[secret.name()];
  scope.bytes = scope.bytes - kept.sealed().size() + secret.sealed().size();
  return kept = std::move(secret);
}

void SecretStore::Erase(const Secret& secret) {
  transaction_.Erase(kSecretTable, secret);
  Scope& scope = scopes_.at(secret.cluster());
  scope.bytes -= secret.sealed().size();
  scope.secrets.erase(scope.secrets.find(secret.name()));
}

const SecretStore::Secrets& SecretStore::Of(const std::string& cluster) const {
  static const auto& none = *new Secrets;
  const auto scope = scopes_.find(cluster);
  return scope == scopes_.end() ? none : scope->second.secrets;
}

const SecretStore::Secret* SecretStore::Find(const std::string& cluster,
                                             const std::string& name) const {
  const Secrets& secrets = Of(cluster);
  const auto found = secrets.find(name);
  return found == secrets.end() ? nullptr : &found->second;
}

const SecretStore::Secret* SecretStore::Resolve(const std::string& cluster,
                                                const SecretReference& reference) const {
  for (const std::string& scope : {cluster, std::string()}) {
    if (const Secret* secret = Find(scope, reference.suffixed_name)) return secret;
    if (const Secret* secret = Find(scope, reference.name)) return secret;
  }
  return nullptr;
}

absl::StatusOr<std::string> SecretStore::Decrypt(const Secret& secret) const {
  return security_.master_key.Unseal(ContextOf(secret), secret.sealed());
}

}  // namespace berth::secrets
