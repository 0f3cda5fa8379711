#include "server/modules/secrets/secret_lookup.h"

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "base/listing.h"
#include "base/status.h"
#include "base/text.h"
#include "model/work_in_use.h"
#include "server/lookup/audience.h"
#include "server/lookup/lookup.h"
#include "server/modules/secrets/task_secrets.h"
#include "server/rpc/errors.h"
#include "server/rpc/refusals.h"
#include "server/rpc/tag_lists.h"

namespace berth::secrets {
namespace {

absl::Status ReadsValues(const Components& /*components*/, Call& call,
                         const google::protobuf::Message& /*request*/) {
  return CheckReadsSecrets(*call.caller, "a call that returns a value");
}

bool CallerSees(const Caller& caller, const Secret& secret) {
  if (!secret.cluster().empty()) return caller.CanAccess(secret.cluster());
  return !secret.unshared() || !caller.confined();
}

// Whether the reference has the suffix that Berth gave the secret, which nobody can choose.
bool IsIssuedArn(const SecretReference& reference, const Secret& secret) {
  const auto split = reference.SplitSuffix();
  return split && split->stem == secret.name() && split->suffix == secret.suffix();
}

absl::StatusOr<std::string> ScopeFor(const Call& call, absl::string_view tag) {
  const Caller& caller = *call.caller;
  if (tag == kEveryCluster || (tag.empty() && !caller.confined())) return std::string();
  if ((tag.empty() && caller.clusters.size() > 1) || absl::StrContains(tag, ' ')) {
    return InvalidParameter("Tags", "a secret belongs to one cluster; name it in the tag ",
                            kClustersTag);
  }
  ASSIGN_OR_RETURN(const Cluster* cluster,
                   RequireCluster(call, tag.empty() ? caller.clusters.front() : tag));
  return cluster->name();
}

}  // namespace

const AccessRule kReadValues{
    .role = AccessRole::kViewer, .subject = ReadsValues, .scope = rules::ByLookup, .audited = true};

absl::Status CheckMayChange(const Caller& caller, bool has_cluster, bool unshared) {
  if (has_cluster || (!caller.confined() && (unshared || caller.role == AccessRole::kAdmin)))
    return absl::OkStatus();
  return Denied(caller, "is not an admin of all clusters, as a secret of all clusters needs");
}

absl::StatusOr<SecretReference> ReferenceIn(absl::string_view field, absl::string_view text) {
  absl::StatusOr<SecretReference> reference = SecretReference::Parse(text);
  if (!reference.ok()) return InvalidParameter(field, reference.status().message());
  return reference;
}

absl::StatusOr<SecretReference> WholeSecretIn(absl::string_view field, absl::string_view text) {
  ASSIGN_OR_RETURN(SecretReference reference, ReferenceIn(field, text));
  if (reference.json_key.empty() && reference.version().empty()) return reference;
  return InvalidParameter(field, Quote(text), " names a version or a JSON key; give only ",
                          Printable(reference.id()));
}

absl::StatusOr<const Secret*> RequireSecret(const SecretStore& store, const Call& call,
                                            absl::string_view field,
                                            const SecretReference& reference) {
  const Caller& caller = *call.caller;
  const Secret* found = store.Find("", reference);
  if (found != nullptr && !caller.confined()) return found;
  std::vector<std::string> clusters;
  std::string remedy = "see `berth secret list`";
  for (const auto& [cluster, scope] : store.scopes()) {
    const Secret* secret =
        !cluster.empty() && caller.CanAccess(cluster) ? store.Find(cluster, reference) : nullptr;
    if (secret == nullptr) continue;
    if (IsIssuedArn(reference, *secret)) return secret;
    // A team that takes a name first must not get the value that an admin then puts under it.
    if (secret->made_by_team() && !caller.confined()) {
      remedy = absl::StrCat("to mean the one that the team of cluster ", cluster,
                            " made, give the ARN that Secrets Manager lists for it");
      continue;
    }
    found = secret;
    clusters.push_back(cluster);
  }
  if (clusters.size() > 1) {
    return InvalidParameter(
        field, "clusters ", Listed(clusters), " each have a secret ", Quote(reference.name),
        "; give its ARN in Secrets Manager, or use a key that is confined to one of them");
  }
  if (found != nullptr && CallerSees(caller, *found)) return found;
  return absl::NotFoundError(
      absl::StrCat(field, ": there is no secret ", Quote(reference.name), "; ", remedy));
}

absl::StatusOr<const Secret*> RequireSecret(const SecretStore& store, const Call& call,
                                            absl::string_view field, absl::string_view id) {
  ASSIGN_OR_RETURN(const SecretReference reference, WholeSecretIn(field, id));
  return RequireSecret(store, call, field, reference);
}

absl::StatusOr<const Secret*> RequireOwnSecret(const SecretStore& store, const Call& call,
                                               absl::string_view field, absl::string_view id) {
  ASSIGN_OR_RETURN(const Secret* secret, RequireSecret(store, call, field, id));
  RETURN_IF_ERROR(CheckMayChange(*call.caller, !secret->cluster().empty(), secret->unshared()));
  return secret;
}

absl::Status CheckNotDeleted(const Secret& secret) {
  if (secret.deleted_at() == 0) return absl::OkStatus();
  // Terraform matches on the first sentence.
  return absl::FailedPreconditionError(
      "You can't perform this operation on the secret because it was marked for deletion. Restore "
      "it first.");
}

absl::StatusOr<Secret> SecretToChange(const SecretStore& store, const Call& call,
                                      absl::string_view field, absl::string_view id) {
  ASSIGN_OR_RETURN(const Secret* secret, RequireOwnSecret(store, call, field, id));
  RETURN_IF_ERROR(CheckNotDeleted(*secret));
  return *secret;
}

absl::StatusOr<Secret> NewSecret(SecretStore& store, const Call& call, absl::string_view name,
                                 const Tags& tags) {
  const absl::StatusOr<std::string> checked = SecretName(name);
  if (!checked.ok()) return InvalidParameter("Name", checked.status().message());
  RETURN_IF_ERROR(CheckTags("Tags", tags));
  ASSIGN_OR_RETURN(const std::string scope, ScopeFor(call, SharedWith(tags)));
  const bool unshared = scope.empty() && SharedWith(tags) != kEveryCluster;
  RETURN_IF_ERROR(CheckMayChange(*call.caller, !scope.empty(), unshared));
  const SecretReference reference{.name = *checked};
  if (const Secret* existing = store.Find(scope, reference)) {
    if (existing->deleted_at() != 0) {
      return absl::FailedPreconditionError(absl::StrCat(
          "Name: a secret ", Quote(name),
          " is already scheduled for deletion; restore it, or delete it without recovery"));
    }
    return absl::AlreadyExistsError(absl::StrCat(
        "Name: ", Quote(name),
        " already exists, as a secret or as a parameter; change that, or use another name"));
  }
  ASSIGN_OR_RETURN(Secret secret, store.New(scope, reference, *call.caller));
  secret.set_unshared(unshared);
  *secret.mutable_tags() = tags;
  return secret;
}

absl::Status Retag(SecretStore& store, const Call& call, absl::string_view field,
                   absl::string_view id, const Tags& added,
                   const Repeated<std::string>& removed_keys) {
  ASSIGN_OR_RETURN(Secret secret, SecretToChange(store, call, field, id));
  const std::string clusters(SharedWith(secret.tags()));
  RETURN_IF_ERROR(MergeTags("Tags", added, *secret.mutable_tags()));
  RETURN_IF_ERROR(RemoveTags("TagKeys", removed_keys, *secret.mutable_tags()));
  if (SharedWith(secret.tags()) == clusters) return store.Put(std::move(secret)).status();
  return InvalidParameter("Tags", kClustersTag,
                          " takes effect when a secret is created; create it again");
}

absl::Status CheckKmsKey(absl::string_view field, absl::string_view key,
                         absl::string_view default_key) {
  if (key.empty() || key == default_key) return absl::OkStatus();
  return InvalidParameter(
      field, Quote(key),
      " would not be used, since Berth seals values with its master key; leave it out");
}

absl::Status CheckUnused(const SecretStore& store, const State& state, const Secret& secret,
                         absl::string_view arn) {
  std::vector<std::string> users;
  for (const auto& entry : state.clusters()) {
    const std::string& cluster = entry.first;
    if (!secret.cluster().empty() && secret.cluster() != cluster) continue;
    const auto uses_it = [&](const TaskTemplate& task) {
      return std::ranges::any_of(ReferencesIn(*task.definition),
                                 [&](const SecretReference& reference) {
                                   return PassesFilter(arn, reference.arn) &&
                                          store.Resolve(cluster, task, reference) == &secret;
                                 });
    };
    for (const std::string& user : WorkThat(state, *entry.second, uses_it)) {
      users.push_back(secret.cluster().empty() ? absl::StrCat(user, " of cluster ", cluster)
                                               : user);
    }
  }
  if (users.empty()) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("the secret ", Quote(PlainNameOf(secret)), " is used by ", Listed(users),
                   ", whose new tasks would fail without it; change those first, or use `berth "
                   "secret delete --force`"));
}

void ShowPageOfSecrets(const SecretStore& store, const Call& call, Page& page,
                       absl::FunctionRef<bool(const Secret&)> matches,
                       absl::FunctionRef<void(const Secret&)> show,
                       absl::string_view only_cluster) {
  const std::pair<std::string, std::string> after =
      absl::StrSplit(page.after(), absl::MaxSplits('\0', 1));
  for (auto scope = store.scopes().lower_bound(after.first); scope != store.scopes().end();
       ++scope) {
    const std::string& cluster = scope->first;
    if (!cluster.empty() &&
        !(call.caller->CanAccess(cluster) && PassesFilter(only_cluster, cluster)))
      continue;
    const auto& secrets = scope->second.secrets;
    for (auto entry = secrets.upper_bound(cluster == after.first ? after.second : "");
         entry != secrets.end(); ++entry) {
      if (!CallerSees(*call.caller, entry->second)) continue;
      const bool is_match = matches(entry->second);
      if (!page.Admit(kSecretTable.KeyOf(entry->second), is_match)) return;
      if (is_match) show(entry->second);
    }
  }
}

std::string PlainNameOf(const Secret& secret) {
  return SecretReference::Parse(secret.name()).value_or(SecretReference()).name;
}

}  // namespace berth::secrets
