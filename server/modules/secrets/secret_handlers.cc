#include "server/modules/secrets/module.h"

#include "base/status.h"
#include "base/text.h"
#include "berth/v1/secret.pb.h"
#include "server/auth/security_context.h"
#include "server/engine/registry.h"
#include "server/lookup/lookup.h"
#include "server/modules/secrets/secret_resolver.h"
#include "server/modules/secrets/secret_store.h"
#include "server/modules/secrets/task_secrets.h"
#include "server/rpc/errors.h"
#include "server/rpc/page.h"
#include "server/rpc/refusals.h"
#include "server/rpc/timestamps.h"

namespace berth::secrets {
namespace {

void Show(const SecretStore::Secret& secret, v1::SecretSummary& out) {
  out.set_name(secret.name());
  out.set_cluster(secret.cluster());
  out.set_version(secret.version());
  SetTime(absl::FromUnixMicros(secret.created_at()), *out.mutable_created_at());
  SetTime(absl::FromUnixMicros(secret.updated_at()), *out.mutable_updated_at());
}

// A deleted cluster is accepted, because its secrets are kept in case it is created again.
absl::StatusOr<std::string> OwnerNamed(const Call& call, const std::string& name_or_arn) {
  if (const Cluster* cluster = FindCluster(call, name_or_arn)) return cluster->name();
  return RequireCluster(call, name_or_arn).status();
}

// Returns the secret's cluster in SecretStore's form, in which an empty name means all clusters.
template <typename Request>
absl::StatusOr<std::string> ScopeOf(const Call& call, const Request& request) {
  if (!request.all_clusters()) return OwnerNamed(call, request.cluster());
  if (request.cluster().empty()) return std::string();
  return InvalidParameter("allClusters", "contradicts the cluster ", Quote(request.cluster()));
}

absl::StatusOr<std::string> CheckedName(const std::string& text) {
  absl::StatusOr<std::string> name = SecretName(text);
  if (!name.ok()) return InvalidParameter("name", name.status().message());
  return name;
}

template <typename Request>
absl::Status MayChangeScope(Call& call, const Request& request) {
  const Caller& caller = *call.caller;
  if (!request.all_clusters() || (caller.role == AccessRole::kAdmin && !caller.confined())) {
    return absl::OkStatus();
  }
  return Denied(caller, "is not an admin of all clusters, as a secret of all clusters needs");
}

}  // namespace

absl::Status PutSecret(SecretStore& store, Call& call, const v1::PutSecretRequest& request,
                       v1::PutSecretResponse& response) {
  ASSIGN_OR_RETURN(const std::string cluster, ScopeOf(call, request));
  ASSIGN_OR_RETURN(const std::string name, CheckedName(request.name()));
  if (const absl::Status usable = CheckSecretValue(request.value()); !usable.ok()) {
    return InvalidParameter("value", usable.message());
  }
  ASSIGN_OR_RETURN(const auto* secret, store.Put(cluster, name, request.value()));
  Show(*secret, *response.mutable_secret());
  return absl::OkStatus();
}

absl::Status ListSecrets(SecretStore& store, Call& call, const v1::ListSecretsRequest& request,
                         v1::ListSecretsResponse& response) {
  ASSIGN_OR_RETURN(const std::string cluster, OwnerNamed(call, request.cluster()));
  ASSIGN_OR_RETURN(Page page, Page::For("secrets", request));
  for (const std::string& scope : {std::string(), cluster}) {
    for (const auto& [name, secret] : store.Of(scope)) {
      const std::string position = Joined(scope, name);
      if (position <= page.after()) continue;
      if (!page.Admit(position, true)) break;
      Show(secret, *response.add_secrets());
    }
  }
  response.set_next_token(page.NextToken());
  return absl::OkStatus();
}

absl::Status DeleteSecret(SecretStore& store, Call& call, const v1::DeleteSecretRequest& request,
                          v1::DeleteSecretResponse& response) {
  ASSIGN_OR_RETURN(const std::string cluster, ScopeOf(call, request));
  ASSIGN_OR_RETURN(const std::string name, CheckedName(request.name()));
  const SecretStore::Secret* secret = store.Find(cluster, name);
  if (secret == nullptr) {
    return absl::NotFoundError(absl::StrCat("name: there is no secret ", Quote(name), " of ",
                                            cluster.empty() ? "all clusters" : "cluster " + cluster,
                                            "; see `berth secret list`"));
  }
  Show(*secret, *response.mutable_secret());
  store.Erase(*secret);
  return absl::OkStatus();
}

void Register(Registry& registry) {
  registry.AddComponent<SecretStore, Transaction&, SecurityContext&>();
  registry.AddTable<SecretStore>(kSecretTable, &SecretStore::Load);
  registry.AddComponent<SecretResolver, const State&, const SecretStore&, SecretHook*, Outbox&,
                        agents::AssignmentSender&>();
  registry.AddMethod<PutSecret>(
      rules::kDeploy.WithSubject(Checking<MayChangeScope<v1::PutSecretRequest>>));
  registry.AddMethod<DeleteSecret>(
      rules::kDeploy.WithSubject(Checking<MayChangeScope<v1::DeleteSecretRequest>>));
  registry.AddMethod<ListSecrets>(rules::kView);
}

}  // namespace berth::secrets
