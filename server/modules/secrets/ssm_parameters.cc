// The operations of SSM's Parameter Store. The parameter /shop/db is the secret shop/db.

#include <re2/re2.h>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"
#include "berth/ssm/v1/ssm.pb.h"
#include "server/engine/registry.h"
#include "server/modules/secrets/module.h"
#include "server/modules/secrets/secret_lookup.h"
#include "server/rpc/errors.h"
#include "server/rpc/tag_lists.h"
#include "server/rpc/timestamps.h"

namespace berth::secrets {
namespace {

namespace api = ssm::v1;

constexpr absl::string_view kDefaultParameterKey = "alias/aws/ssm";
constexpr absl::string_view kSecureString = "SecureString";
constexpr int32_t kMaxValuesPerCall = 10;
constexpr int kMaxParameterFilters = 10;
constexpr int kMaxFilterValues = 50;
constexpr size_t kMaxPatternLength = 1024;

std::string ParameterNameOf(const Secret& secret) {
  if (secret.has_parameter()) return secret.parameter().name();
  const std::string name = PlainNameOf(secret);
  return absl::StrContains(name, '/') ? "/" + name : name;
}

std::string TypeOf(const Secret& secret) {
  return secret.has_parameter() ? secret.parameter().type() : std::string(kSecureString);
}

std::string TierOf(const Secret& secret) {
  return secret.parameter().tier() == "Advanced" ? "Advanced" : "Standard";
}

template <typename Parameter>
void ShowParameter(const Call& call, const Secret& secret, const SecretVersion& version,
                   Parameter& out) {
  out.set_name(ParameterNameOf(secret));
  out.set_arn(PlainNameOf(secret) != secret.name()
                  ? secret.name()
                  : call.arns.OfService("ssm", "parameter/" + secret.name()));
  out.set_type(TypeOf(secret));
  out.set_version(version.number());
  SetTime(absl::FromUnixMicros(version.created_at()), *out.mutable_last_modified_date());
  out.set_data_type("text");
}

absl::Status ShowValue(const SecretStore& store, const Call& call, const Secret& secret,
                       const SecretVersion& version, bool decrypt, api::Parameter& out) {
  ShowParameter(call, secret, version, out);
  if (!decrypt && TypeOf(secret) == kSecureString) {
    out.set_value(absl::Base64Escape(SealedValueOf(secret, version)));
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(*out.mutable_value(), store.Decrypt(secret, version));
  return absl::OkStatus();
}

absl::Status ReadParameter(const SecretStore& store, const Call& call, const std::string& name,
                           bool decrypt, api::Parameter& out) {
  ASSIGN_OR_RETURN(const SecretReference reference, ReferenceIn("Name", name));
  ASSIGN_OR_RETURN(const Secret* secret, RequireSecret(store, call, "Name", reference));
  const SecretVersion* version = FindUsableVersion(*secret, reference);
  if (version == nullptr) {
    return EcsError(absl::StatusCode::kNotFound,
                    reference.version().empty() ? "ParameterNotFound" : "ParameterVersionNotFound",
                    absl::StrCat("Name: ", Quote(name), " has no such value; put one"));
  }
  if (!reference.version().empty()) out.set_selector(":" + reference.version());
  return ShowValue(store, call, *secret, *version, decrypt, out);
}

absl::Status CheckPattern(const std::string& pattern, const std::string& value) {
  if (pattern.empty()) return absl::OkStatus();
  RETURN_IF_ERROR(CheckLength("AllowedPattern", pattern, kMaxPatternLength));
  const RE2 compiled(pattern, RE2::Quiet);
  if (!compiled.ok())
    return InvalidParameter("AllowedPattern", Quote(pattern),
                            " is not a regular expression of RE2");
  if (RE2::PartialMatch(value, compiled)) return absl::OkStatus();
  return EcsError(absl::StatusCode::kInvalidArgument, "ParameterPatternMismatchException",
                  absl::StrCat("Value: does not match ", Quote(pattern)));
}

// A confined key that overwrites a name which only a secret of all clusters has gets one of its
// own.
absl::StatusOr<Secret> ParameterToPut(SecretStore& store, const Call& call,
                                      const api::PutParameterRequest& request) {
  if (request.overwrite() && !request.tags().empty()) {
    return InvalidParameter("Tags", "cannot be given with Overwrite; use AddTagsToResource");
  }
  if (request.overwrite()) {
    absl::StatusOr<Secret> existing = SecretToChange(store, call, "Name", request.name());
    if (!absl::IsNotFound(existing.status()) && !absl::IsPermissionDenied(existing.status()))
      return existing;
  }
  ASSIGN_OR_RETURN(Secret secret, NewSecret(store, call, request.name(), TagsAs(request.tags())));
  secret.mutable_parameter()->set_name(request.name());
  secret.mutable_parameter()->set_type("String");
  return secret;
}

absl::Status PutParameter(SecretStore& store, Call& call, const api::PutParameterRequest& request,
                          api::PutParameterResponse& response) {
  RETURN_IF_ERROR(CheckKmsKey("KeyId", request.key_id(), kDefaultParameterKey));
  RETURN_IF_ERROR(CheckLength("Description", request.description(), kMaxDescriptionLength));
  ASSIGN_OR_RETURN(Secret secret, ParameterToPut(store, call, request));
  store::v1::ParameterSettings settings = secret.parameter();
  settings.set_name(ParameterNameOf(secret));
  settings.set_type(request.type().empty() ? TypeOf(secret) : request.type());
  if (!request.tier().empty()) settings.set_tier(request.tier());
  if (request.has_allowed_pattern()) settings.set_allowed_pattern(request.allowed_pattern());
  RETURN_IF_ERROR(CheckPattern(settings.allowed_pattern(), request.value()));
  *secret.mutable_parameter() = std::move(settings);
  if (request.has_description()) secret.set_description(request.description());
  RETURN_IF_ERROR(store.AddValue(secret, "Value", request.value()));
  response.set_version(secret.version());
  response.set_tier(TierOf(secret));
  return store.Put(std::move(secret)).status();
}

absl::Status GetParameter(SecretStore& store, Call& call, const api::GetParameterRequest& request,
                          api::GetParameterResponse& response) {
  return ReadParameter(store, call, request.name(), request.with_decryption(),
                       *response.mutable_parameter());
}

absl::Status GetParameters(SecretStore& store, Call& call, const api::GetParametersRequest& request,
                           api::GetParametersResponse& response) {
  RETURN_IF_ERROR(CheckCount("Names", request.names_size(), 1, kMaxValuesPerCall));
  for (const std::string& name : request.names()) {
    api::Parameter parameter;
    const absl::Status read =
        ReadParameter(store, call, name, request.with_decryption(), parameter);
    if (absl::IsNotFound(read)) {
      response.add_invalid_parameters(name);
      continue;
    }
    RETURN_IF_ERROR(read);
    *response.add_parameters() = std::move(parameter);
  }
  return absl::OkStatus();
}

// A parameter has only its name, so a list leaves out a secret whose name gives the caller another.
bool IsListedAsParameter(const SecretStore& store, const Call& call, const Secret& secret) {
  const absl::StatusOr<const Secret*> named = RequireSecret(store, call, "", secret.name());
  return FindUsableVersion(secret) != nullptr && !absl::IsNotFound(named.status()) &&
         named.value_or(&secret) == &secret;
}

bool IsUnder(const Secret& secret, absl::string_view path, bool recursive) {
  const std::string name = "/" + PlainNameOf(secret);
  absl::string_view rest = name;
  return absl::ConsumePrefix(&rest, absl::StrCat(absl::StripSuffix(path, "/"), "/")) &&
         (recursive || !absl::StrContains(rest, '/'));
}

absl::Status GetParametersByPath(SecretStore& store, Call& call,
                                 const api::GetParametersByPathRequest& request,
                                 api::GetParametersByPathResponse& response) {
  if (!absl::StartsWith(request.path(), "/"))
    return InvalidParameter("Path", Quote(request.path()), " must begin with /");
  api::GetParametersByPathRequest paging = request;
  if (!paging.has_max_results()) paging.set_max_results(kMaxValuesPerCall);
  RETURN_IF_ERROR(CheckRange("MaxResults", paging.max_results(), 1, kMaxValuesPerCall));
  ASSIGN_OR_RETURN(Page page, Page::For("parameters", paging));
  absl::Status status;
  ShowPageOfSecrets(
      store, call, page,
      [&](const Secret& secret) {
        return IsUnder(secret, request.path(), request.recursive()) &&
               IsListedAsParameter(store, call, secret);
      },
      [&](const Secret& secret) {
        status.Update(ShowValue(store, call, secret, *FindUsableVersion(secret),
                                request.with_decryption(), *response.add_parameters()));
      });
  response.set_next_token(page.NextToken());
  return status;
}

bool IsServedFilter(const std::string& key, const std::string& option) {
  if (key == "Path") return option.empty() || option == "OneLevel" || option == "Recursive";
  return (key == "Name" || key == "Type" || absl::StartsWith(key, "tag:")) &&
         (option.empty() || option == "Equals" || option == "BeginsWith" || option == "Contains");
}

absl::Status CheckParameterFilter(const std::string& path, const api::ParameterFilter& filter) {
  RETURN_IF_ERROR(CheckCount(path + ".Values", filter.values_size(), 0, kMaxFilterValues));
  if (IsServedFilter(filter.key(), filter.option())) return absl::OkStatus();
  return InvalidParameter(path, "Berth has no filter ", Quote(filter.key()), " with the option ",
                          Quote(filter.option()), "; use Name, Path, Type or tag:KEY");
}

bool PassesParameterFilter(const Secret& secret, const api::ParameterFilter& filter) {
  absl::string_view key = filter.key();
  std::string text = key == "Type" ? TypeOf(secret) : PlainNameOf(secret);
  if (absl::ConsumePrefix(&key, "tag:")) {
    const auto tag = std::ranges::find(secret.tags(), key, &v1::Tag::key);
    if (tag == secret.tags().end()) return false;
    text = tag->value();
  }
  return filter.values().empty() ||
         std::ranges::any_of(filter.values(), [&](absl::string_view value) {
           if (filter.key() == "Path")
             return IsUnder(secret, value, filter.option() == "Recursive");
           if (filter.key() == "Name") absl::ConsumePrefix(&value, "/");
           if (filter.option() == "Contains") return absl::StrContains(text, value);
           return filter.option() == "BeginsWith" ? absl::StartsWith(text, value) : text == value;
         });
}

absl::Status DescribeParameters(SecretStore& store, Call& call,
                                const api::DescribeParametersRequest& request,
                                api::DescribeParametersResponse& response) {
  RETURN_IF_ERROR(
      CheckCount("ParameterFilters", request.parameter_filters_size(), 0, kMaxParameterFilters));
  RETURN_IF_ERROR(CheckEach("ParameterFilters", request.parameter_filters(), CheckParameterFilter));
  ASSIGN_OR_RETURN(Page page, Page::For("parameters", request));
  ShowPageOfSecrets(
      store, call, page,
      [&](const Secret& secret) {
        return std::ranges::all_of(request.parameter_filters(),
                                   std::bind_front(PassesParameterFilter, std::cref(secret))) &&
               IsListedAsParameter(store, call, secret);
      },
      [&](const Secret& secret) {
        api::ParameterMetadata& out = *response.add_parameters();
        ShowParameter(call, secret, *FindUsableVersion(secret), out);
        out.set_description(secret.description());
        out.set_allowed_pattern(secret.parameter().allowed_pattern());
        out.set_tier(TierOf(secret));
        if (out.type() == kSecureString) out.set_key_id(std::string(kDefaultParameterKey));
      });
  response.set_next_token(page.NextToken());
  return absl::OkStatus();
}

absl::StatusOr<const Secret*> ParameterToDelete(const SecretStore& store, const Call& call,
                                                const std::string& name) {
  ASSIGN_OR_RETURN(const Secret* secret, RequireOwnSecret(store, call, "Name", name));
  RETURN_IF_ERROR(CheckUnused(store, call.state, *secret));
  return secret;
}

absl::Status DeleteParameter(SecretStore& store, Call& call,
                             const api::DeleteParameterRequest& request,
                             api::DeleteParameterResponse& /*response*/) {
  ASSIGN_OR_RETURN(const Secret* secret, ParameterToDelete(store, call, request.name()));
  store.Erase(*secret);
  return absl::OkStatus();
}

absl::Status DeleteParameters(SecretStore& store, Call& call,
                              const api::DeleteParametersRequest& request,
                              api::DeleteParametersResponse& response) {
  RETURN_IF_ERROR(CheckCount("Names", request.names_size(), 1, kMaxValuesPerCall));
  std::vector<const Secret*> found;
  for (const std::string& name : request.names()) {
    const absl::StatusOr<const Secret*> secret = ParameterToDelete(store, call, name);
    if (absl::IsNotFound(secret.status())) {
      response.add_invalid_parameters(name);
      continue;
    }
    RETURN_IF_ERROR(secret.status());
    response.add_deleted_parameters(name);
    if (std::ranges::count(found, *secret) == 0) found.push_back(*secret);
  }
  for (const Secret* secret : found) store.Erase(*secret);
  return absl::OkStatus();
}

// The tagging calls have their own name for a parameter that does not exist.
absl::Status AsTaggingError(const absl::Status& status) {
  return absl::IsNotFound(status) ? EcsError(status.code(), "InvalidResourceId", status.message())
                                  : status;
}

absl::Status AddTagsToResource(SecretStore& store, Call& call,
                               const api::AddTagsToResourceRequest& request,
                               api::AddTagsToResourceResponse& /*response*/) {
  return AsTaggingError(
      Retag(store, call, "ResourceId", request.resource_id(), TagsAs(request.tags()), {}));
}

absl::Status RemoveTagsFromResource(SecretStore& store, Call& call,
                                    const api::RemoveTagsFromResourceRequest& request,
                                    api::RemoveTagsFromResourceResponse& /*response*/) {
  return AsTaggingError(
      Retag(store, call, "ResourceId", request.resource_id(), {}, request.tag_keys()));
}

absl::Status ListParameterTags(SecretStore& store, Call& call,
                               const api::ListTagsForResourceRequest& request,
                               api::ListTagsForResourceResponse& response) {
  const absl::StatusOr<const Secret*> secret =
      RequireSecret(store, call, "ResourceId", request.resource_id());
  if (secret.ok()) *response.mutable_tag_list() = TagsAs<api::Tag>((*secret)->tags());
  return AsTaggingError(secret.status());
}

}  // namespace

void RegisterSsm(Registry& registry) {
  registry.AddMethod<PutParameter>(rules::kDeploy);
  registry.AddMethod<DeleteParameter>(rules::kDeploy);
  registry.AddMethod<DeleteParameters>(rules::kDeploy);
  registry.AddMethod<AddTagsToResource>(rules::kDeploy);
  registry.AddMethod<RemoveTagsFromResource>(rules::kDeploy);
  registry.AddMethod<GetParameter>(kReadValues);
  registry.AddMethod<GetParameters>(kReadValues);
  registry.AddMethod<GetParametersByPath>(kReadValues);
  registry.AddMethod<DescribeParameters>(rules::kView);
  registry.AddMethod<ListParameterTags>(rules::kView);
}

}  // namespace berth::secrets
