#include <algorithm>
#include <array>

#include "base/status.h"
#include "berth/v1/capacity_provider.pb.h"
#include "berth/v1/endpoints.pb.h"
#include "berth/v1/exec.pb.h"
#include "berth/v1/secret.pb.h"
#include "berth/v1/streams.pb.h"
#include "server/modules/batch/batch_lookup.h"
#include "server/modules/keys/authorizer.h"
#include "server/modules/keys/checks.h"
#include "server/rpc/refusals.h"

namespace berth::checks {
namespace {

using google::protobuf::DynamicCastToGenerated;

absl::Status Within(const Call& call, absl::string_view resource, absl::string_view cluster) {
  const absl::Status lookup = RequireClusterOf(call, resource, cluster).status();
  return IsRefusal(lookup) ? lookup : absl::OkStatus();
}

absl::Status MayChange(const Call& call, absl::string_view family) {
  return call.authorizer->families().CheckMayChange(call, family);
}

absl::Status MayChangeDefinition(const Call& call, absl::string_view reference) {
  const auto definition = RequireDefinition(call, reference, Revision::kRequired);
  return definition.ok() ? MayChange(call, (*definition)->document->family()) : absl::OkStatus();
}

absl::Status MayChangeJobDefinition(const Call& call, absl::string_view reference) {
  const auto definition = RequireJobDefinition(call, "", reference, Revision::kRequired);
  return definition.ok() ? MayChange(call, (*definition)->family()) : absl::OkStatus();
}

const std::string& TaggedArn(const Message& request) {
  if (const auto* tag = DynamicCastToGenerated<v1::TagResourceRequest>(&request)) {
    return tag->resource_arn();
  }
  return dynamic_cast<const v1::UntagResourceRequest&>(request).resource_arn();
}

// Returns the kind of resource that an ARN names, or an empty view if it names nothing with tags.
absl::string_view KindOf(absl::string_view arn) {
  for (const absl::string_view kind :
       {kEnvironmentKind, kPolicyKind, kQueueKind, kJobDefinitionKind, kJobKind}) {
    if (BatchNameIn(arn, kind) != arn) return kind;
  }
  return SplitArn(arn).value_or(ArnParts()).kind;
}

bool IsOneOf(absl::string_view kind, std::initializer_list<absl::string_view> kinds) {
  return std::ranges::count(kinds, kind) > 0;
}

}  // namespace

absl::Status ByLookup(Call& /*call*/, const Message& /*request*/) { return absl::OkStatus(); }

absl::Status StreamsCluster(Call& call, const Message& request) {
  if (const auto* events = DynamicCastToGenerated<v1::WatchEventsRequest>(&request)) {
    return Within(call, "", events->cluster());
  }
  if (const auto* endpoints = DynamicCastToGenerated<v1::WatchEndpointsRequest>(&request)) {
    return Within(call, endpoints->service(), endpoints->cluster());
  }
  if (const auto* logs = DynamicCastToGenerated<v1::StreamLogsRequest>(&request)) {
    return Within(call, logs->task(), logs->cluster());
  }
  const auto& exec = dynamic_cast<const v1::ExecRequest&>(request);
  return exec.has_start() ? Within(call, exec.start().task(), exec.start().cluster())
                          : absl::OkStatus();
}

absl::Status NamesCluster(Call& call, const Message& request) {
  if (!dynamic_cast<const v1::DescribeCapacityProvidersRequest&>(request).cluster().empty()) {
    return absl::OkStatus();
  }
  return Denied(*call.caller,
                "is confined, so it sees only its clusters' providers; name a cluster");
}

absl::Status SecretOfOneCluster(Call& call, const Message& request) {
  const auto* put = DynamicCastToGenerated<v1::PutSecretRequest>(&request);
  const bool of_all = put != nullptr
                          ? put->all_clusters()
                          : dynamic_cast<const v1::DeleteSecretRequest&>(request).all_clusters();
  const Caller& caller = *call.caller;
  if (!of_all || (caller.role == AccessRole::kAdmin && !caller.confined())) return absl::OkStatus();
  return Denied(caller, "is not an admin of all clusters, as a secret of all clusters needs");
}

absl::Status OwnFamily(Call& call, const Message& request) {
  if (const auto* task = DynamicCastToGenerated<v1::RegisterTaskDefinitionRequest>(&request)) {
    return MayChange(call, task->family());
  }
  if (const auto* task = DynamicCastToGenerated<v1::DeregisterTaskDefinitionRequest>(&request)) {
    return MayChangeDefinition(call, task->task_definition());
  }
  if (const auto* job = DynamicCastToGenerated<v1::RegisterJobDefinitionRequest>(&request)) {
    return MayChange(call, FamilyOfJobDefinition(job->job_definition_name()));
  }
  if (const auto* job = DynamicCastToGenerated<v1::DeregisterJobDefinitionRequest>(&request)) {
    return MayChangeJobDefinition(call, job->job_definition());
  }
  const auto& references =
      dynamic_cast<const v1::DeleteTaskDefinitionsRequest&>(request).task_definitions();
  RETURN_IF_ERROR(CheckCount("taskDefinitions", references.size(), 1, kMaxNamesPerCall));
  for (const std::string& reference : references) {
    RETURN_IF_ERROR(MayChangeDefinition(call, reference));
  }
  return absl::OkStatus();
}

absl::Status ReadsOwnTags(Call& call, const Message& request) {
  const auto& arn = dynamic_cast<const v1::ListTagsForResourceRequest&>(request).resource_arn();
  return KindOf(arn) == "capacity-provider" ? OutOfScope(*call.caller, "a provider's tags")
                                            : absl::OkStatus();
}

absl::Status ChangesOwnTags(Call& call, const Message& request) {
  const std::string& arn = TaggedArn(request);
  const absl::string_view kind = KindOf(arn);
  if (kind == "task-definition") return MayChangeDefinition(call, arn);
  if (kind == kJobDefinitionKind) return MayChangeJobDefinition(call, arn);
  if (IsOneOf(kind, {"", "cluster", "container-instance", "service", "task", kJobKind})) {
    return absl::OkStatus();
  }
  return OutOfScope(*call.caller, "tagging what all clusters share");
}

absl::Status MayMakeTagged(Call& call, const Message& request) {
  if (call.caller->role == AccessRole::kAdmin ||
      IsOneOf(KindOf(TaggedArn(request)),
              {"", "service", "task", "task-definition", kJobKind, kJobDefinitionKind})) {
    return absl::OkStatus();
  }
  return Denied(*call.caller,
                "has the role deployer, which tags only tasks, services, jobs and definitions");
}

}  // namespace berth::checks
