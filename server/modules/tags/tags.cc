#include <algorithm>

#include "absl/strings/match.h"
#include "base/status.h"
#include "base/text.h"
#include "berth/v1/account.pb.h"
#include "server/engine/registry.h"
#include "server/lookup/audience.h"
#include "server/lookup/lookup.h"
#include "server/modules/batch/batch_lookup.h"
#include "server/modules/capacity/cluster_providers.h"
#include "server/modules/definitions/module.h"
#include "server/modules/services/module.h"
#include "server/modules/tags/module.h"
#include "server/modules/tags/tagged_resource.h"
#include "server/rpc/errors.h"
#include "server/rpc/field_rules.h"
#include "server/rpc/refusals.h"
#include "server/rpc/tag_lists.h"

namespace berth::tags {
namespace {

absl::StatusOr<TaggedResource> TaggedCluster(Call& call, absl::string_view arn) {
  ASSIGN_OR_RETURN(const Cluster* cluster, RequireCluster(call, arn));
  return TaggedResource{cluster->record.tags(), [&call, cluster](const Tags& tags) {
                          RETURN_IF_ERROR(capacity::CheckClusterTags(tags));
                          store::v1::Cluster record = cluster->record;
                          *record.mutable_tags() = tags;
                          call.transaction.PutCluster(std::move(record));
                          return absl::OkStatus();
                        }};
}

absl::StatusOr<TaggedResource> TaggedProvider(Call& call, absl::string_view arn) {
  ASSIGN_OR_RETURN(const Provider* provider,
                   capacity::RequireProvider(call.state, "resourceArn", arn));
  return TaggedResource{provider->tags(), [&call, provider](const Tags& tags) {
                          RETURN_IF_ERROR(capacity::CheckUnowned("resourceArn", *provider));
                          Provider record = *provider;
                          *record.mutable_tags() = tags;
                          call.transaction.PutProvider(std::move(record));
                          return absl::OkStatus();
                        }};
}

absl::StatusOr<TaggedResource> TaggedDefinition(Call& call, absl::string_view arn) {
  ASSIGN_OR_RETURN(const Definition* definition, RequireDefinition(call, arn, Revision::kRequired));
  return TaggedResource{
      definition->record.tags(), [&call, definition](const Tags& tags) {
        call.transaction.UpdateDefinition(
            *definition, [&](store::v1::Definition& record) { *record.mutable_tags() = tags; });
        return absl::OkStatus();
      }};
}

absl::StatusOr<TaggedResource> TaggedInstance(Call& call, absl::string_view arn) {
  ASSIGN_OR_RETURN(const Cluster* cluster, RequireClusterOf(call, arn, ""));
  ASSIGN_OR_RETURN(const Instance* instance, RequireInstance(call, *cluster, "resourceArn", arn));
  return TaggedResource{instance->tags, [&call, instance](const Tags& tags) {
                          call.transaction.UpdateInstance(
                              *instance, [&](Instance& changed) { changed.tags = tags; });
                          return absl::OkStatus();
                        }};
}

// A task's tags are part of its shared template, so a retagged task gets a template of its own.
absl::Status Retag(Call& call, const Task& task, const Tags& tags) {
  if (task.status == TaskStatus::kStopped) {
    return InvalidParameter("resourceArn", "task ", task.id.Short(),
                            " is stopped, so its tags can no longer be changed");
  }
  const auto settings = [](const Tags& all) {
    std::string text;
    for (const v1::Tag& tag : all) {
      if (absl::StartsWith(tag.key(), "berth:"))
        absl::StrAppend(&text, tag.key(), "=", tag.value(), "\n");
    }
    return text;
  };
  store::v1::Launch record = task.task_template->Decode();
  if (settings(tags) != settings(record.tags())) {
    return InvalidParameter("tags", "a task's berth: tags take effect when it is run, and cannot ",
                            "be changed afterwards; run a new task");
  }
  *record.mutable_tags() = tags;
  ASSIGN_OR_RETURN(auto task_template, call.state.InternTaskTemplate(record.SerializeAsString()));
  call.transaction.UpdateTask(
      task, [&](Task& changed) { changed.task_template = std::move(task_template); });
  return absl::OkStatus();
}

absl::StatusOr<TaggedResource> TaggedTask(Call& call, absl::string_view arn) {
  ASSIGN_OR_RETURN(const Cluster* cluster, RequireClusterOf(call, arn, ""));
  ASSIGN_OR_RETURN(const TaskPtr task, RequireTask(call, *cluster, "resourceArn", arn));
  return TaggedResource{task->task_template->record.tags(),
                        [&call, task](const Tags& tags) { return Retag(call, *task, tags); }};
}

absl::StatusOr<TaggedResource> TaggedService(Call& call, absl::string_view arn) {
  ASSIGN_OR_RETURN(const Service* service, RequireService(call, "", "resourceArn", arn));
  return TaggedResource{service->record.document().tags(), [&call, service](const Tags& tags) {
                          return services::RetagService(call, *service, tags);
                        }};
}

absl::StatusOr<TaggedResource> FindTagged(Call& call, absl::string_view arn) {
  if (!BatchKindOf(arn).empty()) return FindBatchTagged(call, arn);
  const absl::string_view kind = SplitArn(arn).value_or(ArnParts()).kind;
  if (kind == "cluster") return TaggedCluster(call, arn);
  if (kind == "capacity-provider") return TaggedProvider(call, arn);
  if (kind == "task-definition") return TaggedDefinition(call, arn);
  if (kind == "container-instance") return TaggedInstance(call, arn);
  if (kind == "service") return TaggedService(call, arn);
  if (kind == "task") return TaggedTask(call, arn);
  return InvalidParameter("resourceArn", Quote(arn), " is not the ARN of a cluster, a capacity ",
                          "provider, a task definition, a container instance, a service or a task");
}

// Returns an empty text if `arn` is not an ARN at all.
absl::string_view KindOf(absl::string_view arn) {
  const absl::string_view kind = BatchKindOf(arn);
  return kind.empty() ? SplitArn(arn).value_or(ArnParts()).kind : kind;
}

bool IsOneOf(absl::string_view kind, std::initializer_list<absl::string_view> kinds) {
  return std::ranges::count(kinds, kind) > 0;
}

absl::Status ReadsOwnTags(Call& call, const v1::ListTagsForResourceRequest& request) {
  if (KindOf(request.resource_arn()) != "capacity-provider") return absl::OkStatus();
  return OutOfScope(*call.caller, "a provider's tags");
}

template <typename Request>
absl::Status ChangesOwnTags(Call& call, const Request& request) {
  const std::string& arn = request.resource_arn();
  const absl::string_view kind = KindOf(arn);
  if (kind == "task-definition") return definitions::CheckMayChangeRevision(call, arn);
  if (kind == batch::kJobDefinitionKind) return batch::CheckMayChangeJobDefinition(call, arn);
  if (IsOneOf(kind, {"", "cluster", "container-instance", "service", "task", batch::kJobKind})) {
    return absl::OkStatus();
  }
  return OutOfScope(*call.caller, "tagging what all clusters share");
}

// Tags hold settings, so changing them takes the role that it takes to make the resource.
template <typename Request>
absl::Status MayMakeTagged(Call& call, const Request& request) {
  if (call.caller->role == AccessRole::kAdmin ||
      IsOneOf(KindOf(request.resource_arn()), {"", "service", "task", "task-definition",
                                               batch::kJobKind, batch::kJobDefinitionKind})) {
    return absl::OkStatus();
  }
  return Denied(*call.caller,
                "has the role deployer, which tags only tasks, services, jobs and definitions");
}

absl::Status CheckSharingTag(const Call& call, const v1::TagResourceRequest& request) {
  const absl::string_view clusters = SharedWith(request.tags());
  if (clusters.empty() ||
      IsOneOf(KindOf(request.resource_arn()), {"task-definition", batch::kJobDefinitionKind})) {
    return CheckSharing(*call.caller, clusters);
  }
  return InvalidParameter("tags", kClustersTag,
                          " shares only definitions and security groups; leave it out");
}

bool NamesHealthPath(const v1::TagResourceRequest& request) {
  return std::ranges::count(request.tags(), kHealthPathTag, &v1::Tag::key) > 0;
}

bool NamesHealthPath(const v1::UntagResourceRequest& request) {
  return std::ranges::count(request.tag_keys(), kHealthPathTag) > 0;
}

// A service's health path is the one tag that begins a deployment.
template <typename Request>
absl::Status TagsUnprivileged(Call& call, const Request& request) {
  if (KindOf(request.resource_arn()) != "service" || !NamesHealthPath(request))
    return absl::OkStatus();
  const auto service = RequireService(call, "", "", request.resource_arn());
  return service.ok() ? services::CheckMayRedeploy(call, **service) : absl::OkStatus();
}

template <typename Request>
constexpr AccessRule kTag = rules::kDeploy.WithSubject(Checking<MayMakeTagged<Request>>)
                                .WithScope(Checking<ChangesOwnTags<Request>>)
                                .WithUnprivileged(Checking<TagsUnprivileged<Request>>);

}  // namespace

absl::Status TagResource(Call& call, const v1::TagResourceRequest& request,
                         v1::TagResourceResponse& /*response*/) {
  RETURN_IF_ERROR(CheckSharingTag(call, request));
  ASSIGN_OR_RETURN(TaggedResource resource, FindTagged(call, request.resource_arn()));
  RETURN_IF_ERROR(MergeTags("tags", request.tags(), resource.tags));
  return resource.store(resource.tags);
}

absl::Status UntagResource(Call& call, const v1::UntagResourceRequest& request,
                           v1::UntagResourceResponse& /*response*/) {
  ASSIGN_OR_RETURN(TaggedResource resource, FindTagged(call, request.resource_arn()));
  RETURN_IF_ERROR(RemoveTags("tagKeys", request.tag_keys(), resource.tags));
  return resource.store(resource.tags);
}

absl::Status ListTagsForResource(Call& call, const v1::ListTagsForResourceRequest& request,
                                 v1::ListTagsForResourceResponse& response) {
  ASSIGN_OR_RETURN(TaggedResource resource, FindTagged(call, request.resource_arn()));
  *response.mutable_tags() = std::move(resource.tags);
  return absl::OkStatus();
}

void Register(Registry& registry) {
  registry.AddMethod<TagResource>(kTag<v1::TagResourceRequest>);
  registry.AddMethod<UntagResource>(kTag<v1::UntagResourceRequest>);
  registry.AddMethod<ListTagsForResource>(rules::kView.WithScope(Checking<ReadsOwnTags>));
}

}  // namespace berth::tags
