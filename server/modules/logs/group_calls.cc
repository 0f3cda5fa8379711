// The operations of CloudWatch Logs that change groups, or read only their records.

#include <algorithm>
#include <map>

#include "base/status.h"
#include "base/text.h"
#include "berth/logs/v1/logs.pb.h"
#include "server/engine/registry.h"
#include "server/logs/log_names.h"
#include "server/modules/logs/log_groups.h"
#include "server/modules/logs/module.h"
#include "server/rpc/caller.h"
#include "server/rpc/errors.h"
#include "server/rpc/refusals.h"
#include "server/rpc/tag_lists.h"

namespace berth::logs {
namespace {

using TagMap = google::protobuf::Map<std::string, std::string>;

absl::Status TagGroup(const TagMap& tags, LogGroup& group) {
  Repeated<berth::v1::Tag> added;
  for (const auto& [key, value] : std::map<std::string, std::string>(tags.begin(), tags.end())) {
    berth::v1::Tag& tag = *added.Add();
    tag.set_key(key);
    tag.set_value(value);
  }
  RETURN_IF_ERROR(MergeTags("tags", added, *group.mutable_tags()));
  return MaxBytesOf(group).status();
}

// `clusters` is one of the group's lists.
absl::Status RequireAllOf(const Repeated<std::string>& clusters, const LogGroup& group,
                          const Caller& caller) {
  const auto is_own = [&](const std::string& cluster) { return caller.CanAccess(cluster); };
  if (!caller.confined() || (!clusters.empty() && std::ranges::all_of(clusters, is_own)))
    return absl::OkStatus();
  return Denied(caller, absl::StrCat("may not do that to the log group ", group.name(),
                                     ", which does not belong to its clusters alone"));
}

absl::Status ChangeLogGroup(LogGroups& groups, const Call& call, absl::string_view name_or_arn,
                            absl::FunctionRef<absl::Status(LogGroup&)> change) {
  ASSIGN_OR_RETURN(const LogGroup* known, groups.Require(*call.caller, name_or_arn));
  RETURN_IF_ERROR(RequireAllOf(known->owners(), *known, *call.caller));
  LogGroup group = *known;
  group.set_limits_only_owners(call.caller->confined());
  RETURN_IF_ERROR(change(group));
  groups.Put(std::move(group));
  return absl::OkStatus();
}

absl::Status CreateLogGroup(LogGroups& groups, Call& call, const v1::CreateLogGroupRequest& request,
                            v1::CreateLogGroupResponse& /*response*/) {
  const std::string& name = request.log_group_name();
  if (!IsLogGroupName(name))
    return InvalidParameter("logGroupName", Quote(name), " is not valid; ", kLogGroupNameRule);
  if (!request.kms_key_id().empty()) {
    return InvalidParameter("kmsKeyId",
                            "would not be used, since Berth does not encrypt output; leave it ",
                            "out, and encrypt the log store's disk or bucket");
  }
  if (!request.log_group_class().empty() && request.log_group_class() != "STANDARD")
    return InvalidParameter("logGroupClass", request.log_group_class(),
                            " does not exist in Berth; use STANDARD");
  if (groups.Find(name) != nullptr)
    return absl::AlreadyExistsError("The specified log group already exists: " + name);
  ASSIGN_OR_RETURN(LogGroup group,
                   groups.New(name, {call.caller->clusters.begin(), call.caller->clusters.end()}));
  RETURN_IF_ERROR(RequireAllOf(group.owners(), group, *call.caller));
  RETURN_IF_ERROR(TagGroup(request.tags(), group));
  group.set_limits_only_owners(call.caller->confined());
  group.set_is_protected(request.deletion_protection_enabled());
  groups.Put(std::move(group));
  return absl::OkStatus();
}

absl::Status DeleteLogGroup(LogGroups& groups, Call& call, const v1::DeleteLogGroupRequest& request,
                            v1::DeleteLogGroupResponse& /*response*/) {
  return ChangeLogGroup(
      groups, call, request.log_group_name(), [&](LogGroup& group) -> absl::Status {
        RETURN_IF_ERROR(RequireAllOf(group.clusters(), group, *call.caller));
        if (group.is_protected()) {
          return InvalidParameter("logGroupName", group.name(),
                                  " has deletion protection; turn that off ",
                                  "with PutLogGroupDeletionProtection");
        }
        LogGroup deleted;
        deleted.set_name(group.name());
        deleted.set_cleared_at(std::max(absl::ToUnixMicros(call.now()), group.cleared_at() + 1));
        group = std::move(deleted);
        return absl::OkStatus();
      });
}

absl::Status PutLogGroupDeletionProtection(
    LogGroups& groups, Call& call, const v1::PutLogGroupDeletionProtectionRequest& request,
    v1::PutLogGroupDeletionProtectionResponse& /*response*/) {
  return ChangeLogGroup(groups, call, request.log_group_identifier(), [&](LogGroup& group) {
    group.set_is_protected(request.deletion_protection_enabled());
    return absl::OkStatus();
  });
}

absl::Status PutRetentionPolicy(LogGroups& groups, Call& call,
                                const v1::PutRetentionPolicyRequest& request,
                                v1::PutRetentionPolicyResponse& /*response*/) {
  return ChangeLogGroup(groups, call, request.log_group_name(), [&](LogGroup& group) {
    group.set_retention_days(request.retention_in_days());
    return CheckRange("retentionInDays", request.retention_in_days(), 1, kMaxLogRetentionDays);
  });
}

absl::Status DeleteRetentionPolicy(LogGroups& groups, Call& call,
                                   const v1::DeleteRetentionPolicyRequest& request,
                                   v1::DeleteRetentionPolicyResponse& /*response*/) {
  return ChangeLogGroup(groups, call, request.log_group_name(), [](LogGroup& group) {
    group.clear_retention_days();
    return absl::OkStatus();
  });
}

absl::Status TagLogResource(LogGroups& groups, Call& call, const v1::TagResourceRequest& request,
                            v1::TagResourceResponse& /*response*/) {
  return ChangeLogGroup(groups, call, request.resource_arn(),
                        [&](LogGroup& group) { return TagGroup(request.tags(), group); });
}

absl::Status UntagLogResource(LogGroups& groups, Call& call,
                              const v1::UntagResourceRequest& request,
                              v1::UntagResourceResponse& /*response*/) {
  return ChangeLogGroup(groups, call, request.resource_arn(), [&](LogGroup& group) {
    return RemoveTags("tagKeys", request.tag_keys(), *group.mutable_tags());
  });
}

absl::Status ListLogTags(LogGroups& groups, Call& call,
                         const v1::ListTagsForResourceRequest& request,
                         v1::ListTagsForResourceResponse& response) {
  ASSIGN_OR_RETURN(const LogGroup* group, groups.Require(*call.caller, request.resource_arn()));
  for (const berth::v1::Tag& tag : group->tags())
    (*response.mutable_tags())[tag.key()] = tag.value();
  return absl::OkStatus();
}

}  // namespace

void RegisterGroupCalls(Registry& registry) {
  registry.AddMethod<CreateLogGroup>(rules::kDeploy);
  registry.AddMethod<DeleteLogGroup>(rules::kDeploy);
  registry.AddMethod<PutLogGroupDeletionProtection>(rules::kDeploy);
  registry.AddMethod<PutRetentionPolicy>(rules::kDeploy);
  registry.AddMethod<DeleteRetentionPolicy>(rules::kDeploy);
  registry.AddMethod<TagLogResource>(rules::kDeploy);
  registry.AddMethod<UntagLogResource>(rules::kDeploy);
  registry.AddMethod<ListLogTags>(rules::kView);
}

}  // namespace berth::logs
