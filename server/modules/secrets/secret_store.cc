#include "server/modules/secrets/secret_store.h"

#include "base/crypto.h"
#include "base/log.h"
#include "base/status.h"
#include "base/text.h"
#include "server/auth/security_context.h"
#include "server/modules/secrets/task_secrets.h"
#include "server/rpc/caller.h"
#include "server/rpc/errors.h"

namespace berth::secrets {
namespace {

constexpr int kMaxPurgesPerTurn = 100;

// A value is encrypted together with its row's key, so that it cannot be moved to another secret.
std::string ContextOf(const Secret& secret) {
  return kSecretTable.RowKey(kSecretTable.KeyOf(secret));
}

const Secret* Named(const SecretStore::Scope& scope, const std::string& name) {
  const auto found = scope.secrets.find(name);
  return found == scope.secrets.end() ? nullptr : &found->second;
}

}  // namespace

SecretStore::SecretStore(Transaction& transaction, SecurityContext& security, const Arns& arns)
    : transaction_(transaction), security_(security), arns_(arns) {
  transaction.changes().cluster_ended.Connect(this, &SecretStore::EraseScope);
}

absl::Status SecretStore::Load(Secret secret) {
  absl::Status opening = security_.master_key.Unseal(ContextOf(secret), secret.sealed()).status();
  if (security_.discard_sealed && absl::IsFailedPrecondition(opening)) {
    Log(LogLevel::kWarning, "discarded a secret that the master key does not open",
        {{"cluster", secret.cluster()}, {"name", secret.name()}});
    transaction_.Erase(kSecretTable, secret);
    return absl::OkStatus();
  }
  if (opening.ok()) Cache(std::move(secret));
  return opening;
}

void SecretStore::BeforeScheduling() {
  for (int purged = 0; purged < kMaxPurgesPerTurn; ++purged) {
    const auto due = purges_.Take(transaction_.now());
    if (!due) return;
    Erase(scopes_.at(due->first).secrets.at(due->second));
  }
}

bool SecretStore::IsOwnArn(const SecretReference& reference) const {
  return reference.region == arns_.region() && reference.account == arns_.account_id();
}

const Secret* SecretStore::Find(const std::string& scope, const SecretReference& reference) const {
  const auto found = scopes_.find(scope);
  if (found == scopes_.end()) return nullptr;
  const Scope& within = found->second;
  if (const Secret* secret = Named(within, reference.id())) return secret;
  if (const Secret* secret = IsOwnArn(reference) ? Named(within, reference.name) : nullptr)
    return secret;
  // The region plays no part here, since Secrets Manager gives a secret's replicas its suffix.
  if (const auto split = reference.SplitSuffix();
      split && reference.account == arns_.account_id()) {
    const Secret* secret = Named(within, split->stem);
    if (secret != nullptr && secret->suffix() == split->suffix) return secret;
  }
  const auto alias = within.names_by_arn.find(reference.arn);
  return alias == within.names_by_arn.end() ? nullptr : Named(within, alias->second);
}

const Secret* SecretStore::Resolve(const std::string& cluster, const TaskTemplate& task,
                                   const SecretReference& reference) const {
  if (const Secret* own = Find(cluster, reference)) return own;
  const Secret* common = Find("", reference);
  if (common == nullptr || !common->unshared()) return common;
  const Definition& definition =
      *transaction_.state().FindDefinition(task.record.family(), task.record.revision());
  return definition.record.ownership().owners().empty() ? common : nullptr;
}

absl::StatusOr<std::string> SecretStore::Decrypt(const Secret& secret,
                                                 const SecretVersion& version) const {
  return security_.master_key.Unseal(ContextOf(secret), SealedValueOf(secret, version));
}

absl::StatusOr<Secret> SecretStore::New(const std::string& scope, const SecretReference& reference,
                                        const Caller& maker) {
  Secret secret;
  secret.set_made_by_team(maker.confined());
  secret.set_cluster(scope);
  secret.set_name(IsOwnArn(reference) ? reference.name : reference.id());
  secret.set_suffix(RandomText(kSuffixLength));
  secret.set_created_at(absl::ToUnixMicros(transaction_.now()));
  secret.set_updated_at(secret.created_at());
  // Even a secret without a value shows at the next start whether the master key is its own.
  ASSIGN_OR_RETURN(*secret.mutable_sealed(), security_.master_key.Seal(ContextOf(secret), ""));
  return secret;
}

absl::Status SecretStore::AddValue(Secret& secret, absl::string_view field, absl::string_view value,
                                   const std::string& id, std::span<const std::string> labels) {
  if (const absl::Status usable = CheckSecretValue(value); !usable.ok())
    return InvalidParameter(field, usable.message());
  ASSIGN_OR_RETURN(std::string sealed, security_.master_key.Seal(ContextOf(secret), value));
  const std::string current(kCurrent);
  AddVersion(secret, std::move(sealed), id, labels.empty() ? std::span(&current, 1) : labels,
             transaction_.now());
  return absl::OkStatus();
}

absl::StatusOr<const Secret*> SecretStore::Put(Secret secret) {
  const Scope& scope = scopes_[secret.cluster()];
  const Secret* earlier = Named(scope, secret.name());
  const size_t before = earlier != nullptr ? earlier->ByteSizeLong() : 0;
  // A full scope can still rotate its secrets, at the cost of their history.
  const auto has_no_room = [&] {
    return secret.ByteSizeLong() > before &&
           scope.bytes - before + secret.ByteSizeLong() > kMaxBytesPerCluster;
  };
  while (has_no_room() && DropOldestVersion(secret)) continue;
  if ((earlier == nullptr && scope.secrets.size() >= kMaxPerCluster) || has_no_room()) {
    return InvalidParameter("name", "a cluster may have ", Counted(kMaxPerCluster, "secret"),
                            ", of ", kMaxBytesPerCluster >> 20,
                            " MiB with their versions; delete some, or serve them through a hook");
  }
  return &Store(std::move(secret));
}

const Secret& SecretStore::Store(Secret secret) {
  transaction_.Put(kSecretTable, secret);
  return Cache(std::move(secret));
}

const Secret& SecretStore::Cache(Secret secret) {
  Scope& scope = scopes_[secret.cluster()];
  Secret& kept = scope.secrets[secret.name()];
  if (!kept.name().empty()) Uncache(kept);
  kept = std::move(secret);
  scope.bytes += kept.ByteSizeLong();
  for (const std::string& arn : kept.arns()) scope.names_by_arn[arn] = kept.name();
  if (kept.purge_at() != 0)
    purges_.Mark({kept.cluster(), kept.name()}, absl::FromUnixMicros(kept.purge_at()));
  return kept;
}

void SecretStore::Uncache(const Secret& secret) {
  Scope& scope = scopes_.at(secret.cluster());
  scope.bytes -= secret.ByteSizeLong();
  for (const std::string& arn : secret.arns()) scope.names_by_arn.erase(arn);
  purges_.Forget({secret.cluster(), secret.name()});
}

void SecretStore::Erase(const Secret& secret) {
  transaction_.Erase(kSecretTable, secret);
  Uncache(secret);
  auto& secrets = scopes_.at(secret.cluster()).secrets;
  secrets.erase(secrets.find(secret.name()));
}

void SecretStore::EraseScope(const std::string& cluster) {
  const auto scope = scopes_.find(cluster);
  if (scope == scopes_.end()) return;
  while (!scope->second.secrets.empty()) Erase(scope->second.secrets.begin()->second);
  scopes_.erase(scope);
}

}  // namespace berth::secrets
