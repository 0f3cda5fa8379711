#include <algorithm>

#include "absl/container/btree_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/status.h"
#include "base/text.h"
#include "berth/v1/access_key.pb.h"
#include "server/engine/registry.h"
#include "server/modules/keys/authorizer.h"
#include "server/modules/keys/module.h"
#include "server/rpc/errors.h"
#include "server/rpc/field_rules.h"
#include "server/rpc/refusals.h"

namespace berth::keys {
namespace {

constexpr size_t kMaxNameLength = 64;
constexpr int kMaxClustersOfKey = 100;

absl::Status CheckKeyName(const KeyRing& keys, const std::string& name) {
  const auto allowed = [](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains("._@-", c);
  };
  if (name.empty() || name.size() > kMaxNameLength || !std::ranges::all_of(name, allowed) ||
      IsKeyId(name)) {
    return InvalidParameter("name", Quote(name), " is not valid; use 1 to ", kMaxNameLength,
                            " letters, digits and the characters . _ @ -, and not a key's id");
  }
  if (keys.Find(name) == nullptr) return absl::OkStatus();
  return absl::AlreadyExistsError(
      absl::StrCat("name: there is a key called ", name, "; revoke it, or use another name"));
}

// Nobody may grant a permission that they lack.
absl::Status GrantsNoPrivilege(Call& call, const v1::CreateAccessKeyRequest& request) {
  return request.privileged() ? LacksPrivilege(*call.caller, "making a key that has it")
                              : absl::OkStatus();
}

absl::Status GrantsNoReading(Call& call, const v1::CreateAccessKeyRequest& request) {
  return request.reads_secrets() ? CheckReadsSecrets(*call.caller, "making a key that has it")
                                 : absl::OkStatus();
}

}  // namespace

absl::Status CreateAccessKey(Authorizer& authorizer, Call& call,
                             const v1::CreateAccessKeyRequest& request,
                             v1::CreateAccessKeyResponse& response) {
  KeyRing& keys = authorizer.keys();
  RETURN_IF_ERROR(CheckKeyName(keys, request.name()));
  if (request.role().empty()) {
    return InvalidParameter("role", "is required; use viewer, deployer or admin");
  }
  if (request.privileged() && request.role() == NameOf(AccessRole::kViewer)) {
    return InvalidParameter("privileged", "a viewer runs nothing; leave it out, or use deployer");
  }
  RETURN_IF_ERROR(CheckCount("clusters", request.clusters_size(), 0, kMaxClustersOfKey));
  absl::btree_set<std::string> clusters;
  for (const std::string& cluster : request.clusters()) {
    const absl::string_view name = NameIn(cluster, "cluster");
    RETURN_IF_ERROR(CheckName("clusters", name));
    clusters.emplace(name);
  }
  if (!authorizer.requires_credentials() &&
      (request.role() != NameOf(AccessRole::kAdmin) || !clusters.empty())) {
    return absl::FailedPreconditionError(
        "role: once a key exists every caller needs one, so the first key must be able to create "
        "the others; make an admin key for all clusters first");
  }
  if (keys.List(/*with_revoked=*/false).size() >= KeyRing::kMaxActiveKeys) {
    return InvalidParameter("name", "there are ", WithCommas(KeyRing::kMaxActiveKeys),
                            " keys, which is the limit; revoke one first");
  }
  v1::AccessKey key;
  key.set_name(request.name());
  key.set_role(request.role());
  key.mutable_clusters()->Assign(clusters.begin(), clusters.end());
  key.set_privileged(request.privileged());
  key.set_reads_secrets(request.reads_secrets());
  key.set_created_by(call.caller->key_id);
  const KeyPair pair = KeyPair::Generate();
  ASSIGN_OR_RETURN(const v1::AccessKey* added, keys.Add(std::move(key), pair));
  *response.mutable_key() = *added;
  response.set_secret(pair.secret);
  return absl::OkStatus();
}

absl::Status ListAccessKeys(Authorizer& authorizer, Call& /*call*/,
                            const v1::ListAccessKeysRequest& request,
                            v1::ListAccessKeysResponse& response) {
  for (const v1::AccessKey* key : authorizer.keys().List(request.include_revoked())) {
    *response.add_keys() = *key;
  }
  return absl::OkStatus();
}

absl::Status RevokeAccessKey(Authorizer& authorizer, Call& /*call*/,
                             const v1::RevokeAccessKeyRequest& request,
                             v1::RevokeAccessKeyResponse& response) {
  KeyRing& keys = authorizer.keys();
  const v1::AccessKey* key = keys.Find(request.key());
  if (key == nullptr) {
    return absl::NotFoundError(absl::StrCat("key: there is no key ", Quote(request.key()),
                                            "; give an id or a name from `berth key list`"));
  }
  keys.Revoke(key->id());
  *response.mutable_key() = *key;
  return absl::OkStatus();
}

void Register(Registry& registry) {
  registry.AddComponent<Authorizer, const Components&, const Call&, Outbox&, SecurityContext&>();
  registry.AddTable<Authorizer>(kAccessKeyTable,
                                [](Authorizer& owner, store::v1::AccessKeyRecord key) {
                                  return owner.keys().Load(std::move(key));
                                });
  registry.AddMethod<CreateAccessKey>(
      rules::kAdministerServer.WithSubject(Checking<GrantsNoReading>)
          .WithUnprivileged(Checking<GrantsNoPrivilege>));
  registry.AddMethod<ListAccessKeys>(rules::kInspectServer);
  registry.AddMethod<RevokeAccessKey>(rules::kAdministerServer);
}

}  // namespace berth::keys
