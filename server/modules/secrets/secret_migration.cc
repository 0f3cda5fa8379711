#include "server/modules/secrets/secret_migration.h"

#include "base/crypto.h"
#include "base/log.h"
#include "model/work_in_use.h"
#include "server/modules/secrets/task_secrets.h"

namespace berth::secrets {
namespace {

Secret WithFirstVersion(Secret secret) {
  const std::string current(kCurrent);
  secret.set_suffix(RandomText(kSuffixLength));
  secret.set_version(secret.version() - 1);
  AddVersion(secret, secret.sealed(), "", {&current, 1}, absl::FromUnixMicros(secret.updated_at()));
  return secret;
}

bool EndsInAnotherWord(const SecretReference& reference, const Secret& secret) {
  return reference.name != secret.name() && !reference.SplitSuffix()->LooksRandom();
}

}  // namespace

absl::Status SecretMigration::Start() {
  for (const auto& [cluster, scope] : store_.scopes()) {
    for (const auto& [name, secret] : scope.secrets) {
      if (secret.suffix().empty()) old_[cluster][name] = WithFirstVersion(secret);
    }
  }
  if (old_.empty()) return absl::OkStatus();

  for (const auto& [name, family] : state_.families()) {
    for (const Definition& definition : family) {
      if (definition.record.status() == store::v1::Definition::STATUS_DELETED) continue;
      for (const SecretReference& reference : ReferencesIn(*definition.document))
        KeepForDefinition(definition, reference);
    }
  }
  for (const auto& [name, cluster] : state_.clusters()) {
    ForEachDeployment(
        state_, *cluster, [&](const Service& service, const TaskTemplate& deployment) {
          for (const SecretReference& reference : ReferencesIn(*deployment.definition))
            KeepForService(service, reference);
        });
  }
  for (auto& [cluster, secrets] : std::exchange(old_, {})) {
    for (auto& [name, secret] : secrets) store_.Store(std::move(secret));
  }
  return absl::OkStatus();
}

Secret* SecretMigration::OldMatch(const std::string& scope, const SecretReference& reference) {
  const auto secrets = old_.find(scope);
  if (secrets == old_.end()) return nullptr;
  auto found = secrets->second.find(reference.name);
  if (const auto split = reference.SplitSuffix(); split && found == secrets->second.end())
    found = secrets->second.find(split->stem);
  return found == secrets->second.end() ? nullptr : &found->second;
}

void SecretMigration::StoreUnderArn(const SecretReference& reference, Secret& secret) const {
  const bool already_resolves =
      reference.name == secret.name() && store_.Find(secret.cluster(), reference) != nullptr;
  if (!already_resolves && std::ranges::count(secret.arns(), reference.arn) == 0)
    secret.add_arns(reference.arn);
}

void SecretMigration::KeepForDefinition(const Definition& definition,
                                        const SecretReference& reference) {
  const auto& owners = definition.record.ownership().owners();
  for (const auto& [scope, secrets] : old_) {
    // One team's ARNs must not appear on another team's secrets.
    if (!scope.empty() && !owners.empty() && std::ranges::count(owners, scope) == 0) continue;
    Secret* secret = OldMatch(scope, reference);
    if (secret != nullptr && !EndsInAnotherWord(reference, *secret))
      StoreUnderArn(reference, *secret);
  }
}

void SecretMigration::KeepForService(const Service& service, const SecretReference& reference) {
  Secret* secret = OldMatch(service.cluster(), reference);
  if (secret == nullptr) secret = OldMatch("", reference);
  if (secret == nullptr) return;
  StoreUnderArn(reference, *secret);
  for (const std::string& label : {reference.version_stage, reference.version_id}) {
    if (!label.empty()) MoveLabel(*secret, label, secret->version());
  }
  const bool is_kept_version =
      reference.version().empty() || reference.version() == absl::StrCat(secret->version());
  if (is_kept_version && !EndsInAnotherWord(reference, *secret)) return;
  Log(LogLevel::kWarning,
      "a service keeps getting a secret that may not be the one that it names; check it",
      {{"cluster", service.cluster()},
       {"service", service.name()},
       {"names", reference.id()},
       {"version", reference.version()},
       {"gets", secret->name()}});
}

}  // namespace berth::secrets
