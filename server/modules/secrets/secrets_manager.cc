// The operations of AWS Secrets Manager.

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "base/crypto.h"
#include "base/status.h"
#include "base/text.h"
#include "berth/secretsmanager/v1/secrets_manager.pb.h"
#include "server/engine/registry.h"
#include "server/modules/secrets/module.h"
#include "server/modules/secrets/secret_lookup.h"
#include "server/rpc/errors.h"
#include "server/rpc/tag_lists.h"
#include "server/rpc/timestamps.h"

namespace berth::secrets {
namespace {

namespace sm = secretsmanager::v1;

constexpr absl::string_view kDefaultSecretsKey = "alias/aws/secretsmanager";
constexpr size_t kMaxVersionIdLength = 64;
constexpr int kMaxSecretFilters = 10;
constexpr int32_t kMinRecoveryDays = 7;
constexpr int32_t kMaxRecoveryDays = 30;

template <typename Response>
void ShowIdentity(const Call& call, const Secret& secret, Response& out) {
  out.set_name(PlainNameOf(secret));
  out.set_arn(out.name() != secret.name()
                  ? secret.name()
                  : call.arns.OfService("secretsmanager", absl::StrCat("secret:", secret.name(),
                                                                       "-", secret.suffix())));
}

template <typename Description>
void ShowDescription(const Call& call, const Secret& secret, Description& out) {
  ShowIdentity(call, secret, out);
  out.set_description(secret.description());
  *out.mutable_tags() = TagsAs<sm::Tag>(secret.tags());
  SetTime(absl::FromUnixMicros(secret.created_at()), *out.mutable_created_date());
  SetTime(absl::FromUnixMicros(secret.updated_at()), *out.mutable_last_changed_date());
  if (secret.deleted_at() != 0)
    SetTime(absl::FromUnixMicros(secret.deleted_at()), *out.mutable_deleted_date());
  for (const SecretVersion& version : secret.versions()) {
    if (!version.labels().empty())
      *(*out.mutable_version_ids_to_stages())[version.id()].mutable_labels() = version.labels();
  }
}

template <typename Version>
void ShowVersion(const SecretVersion& version, Version& out) {
  out.set_version_id(version.id());
  *out.mutable_version_stages() = version.labels();
  SetTime(absl::FromUnixMicros(version.created_at()), *out.mutable_created_date());
}

absl::Status NoSuchVersion(absl::string_view field, absl::string_view selector) {
  return absl::NotFoundError(absl::StrCat(field, ": the secret has no version ",
                                          Quote(selector.empty() ? kCurrent : selector),
                                          "; see ListSecretVersionIds"));
}

// The token is the version's id, so a repeat finds the version that its first attempt added.
absl::StatusOr<SecretVersion> AddValueOnce(SecretStore& store, Secret& secret,
                                           const std::string& value, const std::string& token,
                                           std::span<const std::string> labels = {}) {
  RETURN_IF_ERROR(CheckLength("ClientRequestToken", token, kMaxVersionIdLength));
  const auto earlier = std::ranges::find(secret.versions(), token, &SecretVersion::id);
  if (earlier == secret.versions().end()) {
    RETURN_IF_ERROR(store.AddValue(secret, "SecretString", value, token, labels));
    return *secret.versions().rbegin();
  }
  ASSIGN_OR_RETURN(const std::string stored, store.Decrypt(secret, *earlier));
  if (EqualInConstantTime(stored, value)) return *earlier;
  return absl::AlreadyExistsError(absl::StrCat("ClientRequestToken: version ", Quote(token),
                                               " has another value; use a new token"));
}

// Returns a new record, or a copy of the one that an earlier attempt at this call created.
absl::StatusOr<Secret> SecretToCreate(SecretStore& store, const Call& call,
                                      const sm::CreateSecretRequest& request) {
  const std::string& token = request.client_request_token();
  absl::StatusOr<Secret> earlier = SecretToChange(store, call, "Name", request.name());
  if (earlier.ok() && !token.empty() && earlier->creation_token() == token) return earlier;
  ASSIGN_OR_RETURN(Secret secret, NewSecret(store, call, request.name(), TagsAs(request.tags())));
  secret.set_description(request.description());
  secret.set_creation_token(token);
  return secret;
}

absl::Status CreateSecret(SecretStore& store, Call& call, const sm::CreateSecretRequest& request,
                          sm::CreateSecretResponse& response) {
  RETURN_IF_ERROR(CheckKmsKey("KmsKeyId", request.kms_key_id(), kDefaultSecretsKey));
  RETURN_IF_ERROR(CheckLength("Description", request.description(), kMaxDescriptionLength));
  RETURN_IF_ERROR(
      CheckLength("ClientRequestToken", request.client_request_token(), kMaxVersionIdLength));
  ASSIGN_OR_RETURN(Secret secret, SecretToCreate(store, call, request));
  if (request.has_secret_string()) {
    ASSIGN_OR_RETURN(
        const SecretVersion version,
        AddValueOnce(store, secret, request.secret_string(), request.client_request_token()));
    response.set_version_id(version.id());
  }
  ShowIdentity(call, secret, response);
  return store.Put(std::move(secret)).status();
}

absl::Status UpdateSecret(SecretStore& store, Call& call, const sm::UpdateSecretRequest& request,
                          sm::UpdateSecretResponse& response) {
  RETURN_IF_ERROR(CheckKmsKey("KmsKeyId", request.kms_key_id(), kDefaultSecretsKey));
  RETURN_IF_ERROR(CheckLength("Description", request.description(), kMaxDescriptionLength));
  ASSIGN_OR_RETURN(Secret secret, SecretToChange(store, call, "SecretId", request.secret_id()));
  if (request.has_description()) secret.set_description(request.description());
  if (request.has_secret_string()) {
    ASSIGN_OR_RETURN(
        const SecretVersion version,
        AddValueOnce(store, secret, request.secret_string(), request.client_request_token()));
    response.set_version_id(version.id());
  }
  ShowIdentity(call, secret, response);
  return store.Put(std::move(secret)).status();
}

absl::Status PutSecretValue(SecretStore& store, Call& call,
                            const sm::PutSecretValueRequest& request,
                            sm::PutSecretValueResponse& response) {
  ASSIGN_OR_RETURN(Secret secret, SecretToChange(store, call, "SecretId", request.secret_id()));
  std::vector<std::string> labels(request.version_stages().begin(), request.version_stages().end());
  RETURN_IF_ERROR(CheckLabels("VersionStages", secret, labels));
  if (secret.versions().empty()) labels.emplace_back(kCurrent);
  ASSIGN_OR_RETURN(
      const SecretVersion version,
      AddValueOnce(store, secret, request.secret_string(), request.client_request_token(), labels));
  ShowIdentity(call, secret, response);
  response.set_version_id(version.id());
  *response.mutable_version_stages() = version.labels();
  return store.Put(std::move(secret)).status();
}

absl::Status UpdateSecretVersionStage(SecretStore& store, Call& call,
                                      const sm::UpdateSecretVersionStageRequest& request,
                                      sm::UpdateSecretVersionStageResponse& response) {
  ASSIGN_OR_RETURN(Secret secret, SecretToChange(store, call, "SecretId", request.secret_id()));
  const std::string& label = request.version_stage();
  RETURN_IF_ERROR(CheckLabels("VersionStage", secret, {&label, 1}));
  const std::string& target_id = request.move_to_version_id();
  const SecretVersion* target = target_id.empty() ? nullptr : FindVersion(secret, target_id);
  if (target == nullptr && !target_id.empty()) return NoSuchVersion("MoveToVersionId", target_id);
  if (target == nullptr && label == kCurrent) {
    return InvalidParameter("MoveToVersionId", "is required, since AWSCURRENT can only be moved");
  }
  const SecretVersion* holder = FindVersion(secret, label);
  if (holder != nullptr && holder != target && holder->id() != request.remove_from_version_id()) {
    return InvalidParameter("RemoveFromVersionId", Quote(label), " is on version ",
                            Quote(holder->id()), "; give that id");
  }
  MoveLabel(secret, label, target != nullptr ? target->number() : 0);
  ShowIdentity(call, store.Store(std::move(secret)), response);
  return absl::OkStatus();
}

absl::Status GetSecretValue(SecretStore& store, Call& call,
                            const sm::GetSecretValueRequest& request,
                            sm::GetSecretValueResponse& response) {
  ASSIGN_OR_RETURN(const Secret* secret,
                   RequireSecret(store, call, "SecretId", request.secret_id()));
  RETURN_IF_ERROR(CheckNotDeleted(*secret));
  const SecretReference wanted{.version_stage = request.version_stage(),
                               .version_id = request.version_id()};
  const SecretVersion* version = FindUsableVersion(*secret, wanted);
  if (version == nullptr)
    return NoSuchVersion(request.version_id().empty() ? "VersionStage" : "VersionId",
                         wanted.version());
  ASSIGN_OR_RETURN(*response.mutable_secret_string(), store.Decrypt(*secret, *version));
  ShowIdentity(call, *secret, response);
  ShowVersion(*version, response);
  return absl::OkStatus();
}

absl::Status DescribeSecret(SecretStore& store, Call& call,
                            const sm::DescribeSecretRequest& request,
                            sm::DescribeSecretResponse& response) {
  ASSIGN_OR_RETURN(const Secret* secret,
                   RequireSecret(store, call, "SecretId", request.secret_id()));
  ShowDescription(call, *secret, response);
  return absl::OkStatus();
}

bool HasPrefix(const Secret& secret, absl::string_view key, absl::string_view prefix) {
  const auto matches = [&](absl::string_view part, absl::string_view text) {
    return (key == part || key == "all") && absl::StartsWith(text, prefix);
  };
  return matches("name", PlainNameOf(secret)) || matches("description", secret.description()) ||
         std::ranges::any_of(secret.tags(), [&](const v1::Tag& tag) {
           return matches("tag-key", tag.key()) || matches("tag-value", tag.value());
         });
}

bool PassesSecretFilter(const Secret& secret, const sm::Filter& filter) {
  std::optional<bool> is_wanted;
  for (absl::string_view value : filter.values()) {
    if (!absl::ConsumePrefix(&value, "!")) {
      is_wanted = is_wanted.value_or(false) || HasPrefix(secret, filter.key(), value);
    } else if (HasPrefix(secret, filter.key(), value)) {
      return false;
    }
  }
  return is_wanted.value_or(true);
}

absl::Status ListSecrets(SecretStore& store, Call& call, const sm::ListSecretsRequest& request,
                         sm::ListSecretsResponse& response) {
  RETURN_IF_ERROR(CheckCount("Filters", request.filters_size(), 0, kMaxSecretFilters));
  for (const sm::Filter& filter : request.filters())
    RETURN_IF_ERROR(CheckCount("Filters.Values", filter.values_size(), 1, kMaxSecretFilters));
  ASSIGN_OR_RETURN(Page page, Page::For("secrets", request));
  ShowPageOfSecrets(
      store, call, page,
      [&](const Secret& secret) {
        return (secret.deleted_at() == 0 || request.include_planned_deletion()) &&
               std::ranges::all_of(request.filters(),
                                   std::bind_front(PassesSecretFilter, std::cref(secret)));
      },
      [&](const Secret& secret) { ShowDescription(call, secret, *response.add_secret_list()); });
  response.set_next_token(page.NextToken());
  return absl::OkStatus();
}

absl::Status ListSecretVersionIds(SecretStore& store, Call& call,
                                  const sm::ListSecretVersionIdsRequest& request,
                                  sm::ListSecretVersionIdsResponse& response) {
  ASSIGN_OR_RETURN(const Secret* secret,
                   RequireSecret(store, call, "SecretId", request.secret_id()));
  ASSIGN_OR_RETURN(Page page, Page::For("versions", request));
  for (const SecretVersion& version : secret->versions()) {
    const std::string position = BigEndian(version.number());
    if (position <= page.after() || (version.labels().empty() && !request.include_deprecated()))
      continue;
    if (!page.Admit(position, true)) break;
    ShowVersion(version, *response.add_versions());
  }
  ShowIdentity(call, *secret, response);
  response.set_next_token(page.NextToken());
  return absl::OkStatus();
}

absl::Status GetResourcePolicy(SecretStore& store, Call& call,
                               const sm::GetResourcePolicyRequest& request,
                               sm::GetResourcePolicyResponse& response) {
  ASSIGN_OR_RETURN(const Secret* secret,
                   RequireSecret(store, call, "SecretId", request.secret_id()));
  ShowIdentity(call, *secret, response);
  return absl::OkStatus();
}

absl::Status DeleteSecret(SecretStore& store, Call& call, const sm::DeleteSecretRequest& request,
                          sm::DeleteSecretResponse& response) {
  ASSIGN_OR_RETURN(const Secret* secret,
                   RequireOwnSecret(store, call, "SecretId", request.secret_id()));
  const bool at_once = request.force_delete_without_recovery();
  if (at_once && request.has_recovery_window_in_days()) {
    return InvalidParameter("RecoveryWindowInDays",
                            "contradicts ForceDeleteWithoutRecovery; give one of them");
  }
  const int32_t days =
      request.has_recovery_window_in_days() ? request.recovery_window_in_days() : kMaxRecoveryDays;
  RETURN_IF_ERROR(CheckRange("RecoveryWindowInDays", days, kMinRecoveryDays, kMaxRecoveryDays));
  if (secret->deleted_at() == 0) RETURN_IF_ERROR(CheckUnused(store, call.state, *secret));
  ShowIdentity(call, *secret, response);
  const absl::Time end = at_once ? call.now() : call.now() + days * absl::Hours(24);
  SetTime(end, *response.mutable_deletion_date());
  if (at_once) {
    store.Erase(*secret);
    return absl::OkStatus();
  }
  Secret deleted = *secret;
  deleted.set_deleted_at(absl::ToUnixMicros(call.now()));
  deleted.set_purge_at(absl::ToUnixMicros(end));
  store.Store(std::move(deleted));
  return absl::OkStatus();
}

absl::Status RestoreSecret(SecretStore& store, Call& call, const sm::RestoreSecretRequest& request,
                           sm::RestoreSecretResponse& response) {
  ASSIGN_OR_RETURN(const Secret* secret,
                   RequireOwnSecret(store, call, "SecretId", request.secret_id()));
  Secret restored = *secret;
  restored.clear_deleted_at();
  restored.clear_purge_at();
  ShowIdentity(call, store.Store(std::move(restored)), response);
  return absl::OkStatus();
}

absl::Status TagSecret(SecretStore& store, Call& call, const sm::TagResourceRequest& request,
                       sm::TagResourceResponse& /*response*/) {
  return Retag(store, call, "SecretId", request.secret_id(), TagsAs(request.tags()), {});
}

absl::Status UntagSecret(SecretStore& store, Call& call, const sm::UntagResourceRequest& request,
                         sm::UntagResourceResponse& /*response*/) {
  return Retag(store, call, "SecretId", request.secret_id(), {}, request.tag_keys());
}

}  // namespace

void RegisterSecretsManager(Registry& registry) {
  registry.AddMethod<CreateSecret>(rules::kDeploy);
  registry.AddMethod<UpdateSecret>(rules::kDeploy);
  registry.AddMethod<PutSecretValue>(rules::kDeploy);
  registry.AddMethod<UpdateSecretVersionStage>(rules::kDeploy);
  registry.AddMethod<DeleteSecret>(rules::kDeploy);
  registry.AddMethod<RestoreSecret>(rules::kDeploy);
  registry.AddMethod<TagSecret>(rules::kDeploy);
  registry.AddMethod<UntagSecret>(rules::kDeploy);
  registry.AddMethod<GetSecretValue>(kReadValues);
  registry.AddMethod<DescribeSecret>(rules::kView);
  registry.AddMethod<ListSecrets>(rules::kView);
  registry.AddMethod<ListSecretVersionIds>(rules::kView);
  registry.AddMethod<GetResourcePolicy>(rules::kView);
}

}  // namespace berth::secrets
