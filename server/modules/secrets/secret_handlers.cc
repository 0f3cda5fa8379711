// Berth's own calls, which name a cluster.

#include "base/status.h"
#include "base/text.h"
#include "berth/v1/secret.pb.h"
#include "server/engine/registry.h"
#include "server/lookup/lookup.h"
#include "server/modules/secrets/module.h"
#include "server/modules/secrets/secret_lookup.h"
#include "server/rpc/errors.h"
#include "server/rpc/timestamps.h"

namespace berth::secrets {
namespace {

constexpr int kMaxArnsOfSecret = 20;

void ShowSummary(const Secret& secret, v1::SecretSummary& out) {
  out.set_name(secret.name());
  out.set_cluster(secret.cluster());
  out.set_version(secret.version());
  SetTime(absl::FromUnixMicros(secret.created_at()), *out.mutable_created_at());
  SetTime(absl::FromUnixMicros(secret.updated_at()), *out.mutable_updated_at());
  *out.mutable_arns() = secret.arns();
  out.set_unshared(secret.unshared());
  if (secret.purge_at() != 0)
    SetTime(absl::FromUnixMicros(secret.purge_at()), *out.mutable_purge_at());
}

// A deleted cluster is accepted, because Berth 0.1.0 kept the secrets of one.
absl::StatusOr<std::string> OwnerNamed(const Call& call, const std::string& name_or_arn) {
  if (const Cluster* cluster = FindCluster(call, name_or_arn)) return cluster->name();
  return RequireCluster(call, name_or_arn).status();
}

template <typename Request>
absl::StatusOr<std::string> ScopeOf(const Call& call, const Request& request) {
  if (!request.all_clusters()) return OwnerNamed(call, request.cluster());
  if (request.cluster().empty()) return std::string();
  return InvalidParameter("allClusters", "contradicts the cluster ", Quote(request.cluster()));
}

// Whether the ARN was added to a secret that has a name of its own.
bool IsSecondName(const Secret& secret, const std::string& arn) {
  return std::ranges::count(secret.arns(), arn) > 0;
}

absl::Status AddArn(const SecretStore& store, const std::string& text, Secret& secret) {
  ASSIGN_OR_RETURN(const SecretReference reference, WholeSecretIn("arns", text));
  if (reference.arn.empty())
    return InvalidParameter("arns", Quote(text), " is not an ARN of Secrets Manager or of SSM");
  const Secret* holder = store.Find(secret.cluster(), reference);
  if (holder != nullptr && holder->name() != secret.name()) {
    return InvalidParameter("arns", Printable(reference.arn), " already names the secret ",
                            Quote(holder->name()),
                            "; put the value under that name, or delete the ARN first");
  }
  if (holder != nullptr || reference.arn == secret.name() || IsSecondName(secret, reference.arn))
    return absl::OkStatus();
  secret.add_arns(reference.arn);
  return CheckCount("arns, with those that the secret has", secret.arns_size(), 0,
                    kMaxArnsOfSecret);
}

Secret WithoutArn(Secret secret, const std::string& arn) {
  secret.mutable_arns()->erase(std::ranges::find(secret.arns(), arn));
  return secret;
}

template <typename Request>
absl::Status MayChangeScope(Call& call, const Request& request) {
  return CheckMayChange(*call.caller, !request.all_clusters(), /*unshared=*/false);
}

absl::Status PutOwnSecret(SecretStore& store, Call& call, const v1::PutSecretRequest& request,
                          v1::PutSecretResponse& response) {
  ASSIGN_OR_RETURN(const std::string scope, ScopeOf(call, request));
  if (!scope.empty()) RETURN_IF_ERROR(RequireCluster(call, scope).status());
  ASSIGN_OR_RETURN(const SecretReference reference, WholeSecretIn("name", request.name()));
  const Secret* earlier = store.Find(scope, reference);
  if (earlier != nullptr && IsSecondName(*earlier, reference.arn)) {
    return absl::FailedPreconditionError(
        absl::StrCat("name: this ARN is a second name of the secret ", Quote(earlier->name()),
                     "; put the value under that name, or first separate the two with `berth "
                     "secret delete --force ",
                     ShellWord(reference.arn), "`"));
  }
  ASSIGN_OR_RETURN(Secret secret, earlier != nullptr ? absl::StatusOr<Secret>(*earlier)
                                                     : store.New(scope, reference, *call.caller));
  for (const std::string& arn : request.arns()) RETURN_IF_ERROR(AddArn(store, arn, secret));
  const std::span<const std::string> labels(&request.label(), request.label().empty() ? 0 : 1);
  RETURN_IF_ERROR(CheckLabels("label", secret, labels));
  RETURN_IF_ERROR(store.AddValue(secret, "value", request.value(), "", labels));
  if (labels.empty()) secret.clear_unshared();
  secret.clear_deleted_at();
  secret.clear_purge_at();
  ASSIGN_OR_RETURN(const Secret* stored, store.Put(std::move(secret)));
  ShowSummary(*stored, *response.mutable_secret());
  return absl::OkStatus();
}

absl::Status ListOwnSecrets(SecretStore& store, Call& call, const v1::ListSecretsRequest& request,
                            v1::ListSecretsResponse& response) {
  ASSIGN_OR_RETURN(const std::string cluster, OwnerNamed(call, request.cluster()));
  ASSIGN_OR_RETURN(Page page, Page::For("secrets", request));
  ShowPageOfSecrets(
      store, call, page, [](const Secret& /*secret*/) { return true; },
      [&](const Secret& secret) { ShowSummary(secret, *response.add_secrets()); }, cluster);
  response.set_next_token(page.NextToken());
  return absl::OkStatus();
}

absl::Status DeleteOwnSecret(SecretStore& store, Call& call, const v1::DeleteSecretRequest& request,
                             v1::DeleteSecretResponse& response) {
  ASSIGN_OR_RETURN(const std::string scope, ScopeOf(call, request));
  ASSIGN_OR_RETURN(const SecretReference reference, WholeSecretIn("name", request.name()));
  const Secret* secret = store.Find(scope, reference);
  if (secret == nullptr) {
    return absl::NotFoundError(absl::StrCat(
        "name: there is no secret ", Quote(reference.name), " of ",
        scope.empty() ? "all clusters" : "cluster " + scope, "; see `berth secret list`"));
  }
  const bool only_arn = IsSecondName(*secret, reference.arn);
  if (!request.force())
    RETURN_IF_ERROR(CheckUnused(store, call.state, *secret, only_arn ? reference.arn : ""));
  ShowSummary(*secret, *response.mutable_secret());
  if (only_arn) {
    response.mutable_secret()->set_name(reference.arn);
    store.Store(WithoutArn(*secret, reference.arn));
  } else {
    store.Erase(*secret);
  }
  return absl::OkStatus();
}

}  // namespace

void RegisterOwnCalls(Registry& registry) {
  registry.AddMethod<PutOwnSecret>(
      rules::kDeploy.WithSubject(Checking<MayChangeScope<v1::PutSecretRequest>>));
  registry.AddMethod<DeleteOwnSecret>(
      rules::kDeploy.WithSubject(Checking<MayChangeScope<v1::DeleteSecretRequest>>));
  registry.AddMethod<ListOwnSecrets>(rules::kView);
}

}  // namespace berth::secrets
