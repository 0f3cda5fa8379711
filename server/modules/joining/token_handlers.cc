#include "server/modules/joining/module.h"

#include "base/status.h"
#include "base/text.h"
#include "berth/v1/join_token.pb.h"
#include "scheduler/scheduler.h"
#include "server/config/settings.h"
#include "server/engine/registry.h"
#include "server/lookup/lookup.h"
#include "server/modules/joining/host_authenticator.h"
#include "server/rpc/caller.h"
#include "server/rpc/errors.h"
#include "server/rpc/field_rules.h"
#include "server/rpc/timestamps.h"

namespace berth::joining {
namespace {

constexpr int32_t kDefaultLifetimeSeconds = 3600;
constexpr size_t kMaxDescriptionLength = 255;

void Show(const JoinTokens::Record& record, v1::JoinToken& out) {
  out.set_id(record.id());
  out.set_cluster(record.cluster());
  out.set_group(record.group());
  out.set_description(record.description());
  SetTime(absl::FromUnixMicros(record.created_at()), *out.mutable_created_at());
  if (record.expires_at() != 0) {
    SetTime(absl::FromUnixMicros(record.expires_at()), *out.mutable_expires_at());
  }
  out.set_max_uses(record.max_uses());
  out.set_uses(record.uses());
  out.set_adopts(record.adopts());
}

absl::Status CheckGroup(const Call& call, const std::string& name) {
  if (call.caller->confined()) {
    return absl::PermissionDeniedError(
        "group: instance groups belong to no one cluster, so this needs an admin of them all");
  }
  const Group* group = call.state.FindGroup(name);
  if (group == nullptr || !group->spec) {
    return absl::NotFoundError(absl::StrCat("group: the server's config has no instance group ",
                                            Quote(name), "; see `berth group list`"));
  }
  if (group->spec->picks_machines) return absl::OkStatus();
  return InvalidParameter("group", name, " has the exec driver, which is given a token for each ",
                          "machine; only an aws group needs one of its own");
}

}  // namespace

absl::Status CreateJoinToken(HostAuthenticator& hosts, Call& call,
                             const v1::CreateJoinTokenRequest& request,
                             v1::CreateJoinTokenResponse& response) {
  ASSIGN_OR_RETURN(const Cluster* cluster, RequireCluster(call, request.cluster()));
  const int32_t seconds =
      request.has_lifetime_seconds() ? request.lifetime_seconds() : kDefaultLifetimeSeconds;
  RETURN_IF_ERROR(CheckRange("lifetimeSeconds", seconds, 1, kMaxDeadlineSeconds));
  RETURN_IF_ERROR(CheckRange("maxUses", request.max_uses(), 0, INT32_MAX));
  RETURN_IF_ERROR(CheckLength("description", request.description(), kMaxDescriptionLength));
  if (!request.group().empty()) RETURN_IF_ERROR(CheckGroup(call, request.group()));

  JoinTokens::Record record;
  record.set_cluster(cluster->name());
  record.set_group(request.group());
  record.set_description(request.description());
  record.set_max_uses(request.max_uses());
  record.set_adopts(request.adopts());
  if (request.has_lifetime_seconds() || request.group().empty()) {
    record.set_expires_at(absl::ToUnixMicros(call.now() + absl::Seconds(seconds)));
  }
  ASSIGN_OR_RETURN(*response.mutable_token(), hosts.tokens().Create(record));
  Show(record, *response.mutable_join_token());
  response.set_server(hosts.advertise_address());
  return absl::OkStatus();
}

absl::Status ListJoinTokens(HostAuthenticator& hosts, Call& call,
                            const v1::ListJoinTokensRequest& request,
                            v1::ListJoinTokensResponse& response) {
  ASSIGN_OR_RETURN(const Cluster* cluster, RequireCluster(call, request.cluster()));
  for (const JoinTokens::Record* record : hosts.tokens().Of(cluster->name())) {
    Show(*record, *response.add_join_tokens());
  }
  return absl::OkStatus();
}

absl::Status RevokeJoinToken(HostAuthenticator& hosts, Call& call,
                             const v1::RevokeJoinTokenRequest& request,
                             v1::RevokeJoinTokenResponse& response) {
  ASSIGN_OR_RETURN(const Cluster* cluster, RequireCluster(call, request.cluster()));
  JoinTokens& tokens = hosts.tokens();
  for (const JoinTokens::Record* record : tokens.Of(cluster->name())) {
    if (record->id() != request.id()) continue;
    Show(*record, *response.mutable_join_token());
    tokens.Revoke(*record);
    return absl::OkStatus();
  }
  return absl::NotFoundError(absl::StrCat("id: cluster ", cluster->name(),
                                          " has no such join token; see `berth token list`"));
}

void Register(Registry& registry) {
  registry.AddComponent<HostAuthenticator, Transaction&, Scheduler&, SecurityContext&,
                        const Settings&>();
  registry.AddTable<HostAuthenticator>(
      kJoinTokenTable, [](HostAuthenticator& owner, const JoinTokens::Record& token) {
        owner.tokens().Load(token);
      });
  registry.AddTable<HostAuthenticator>(
      kHostCredentialTable,
      [](HostAuthenticator& owner, absl::string_view key, HostRecords::Record host) {
        return owner.hosts().Load(key, std::move(host));
      });
  registry.AddMethod<CreateJoinToken>(rules::kAdministerCluster);
  registry.AddMethod<RevokeJoinToken>(rules::kAdministerCluster);
  registry.AddMethod<ListJoinTokens>(rules::kInspectCluster);
}

}  // namespace berth::joining
