#include <algorithm>

#include "base/status.h"
#include "berth/v1/access_key.pb.h"
#include "berth/v1/exec.pb.h"
#include "berth/v1/service.pb.h"
#include "server/modules/batch/batch_lookup.h"
#include "server/modules/batch/job_rules.h"
#include "server/modules/definitions/privileges.h"
#include "server/modules/keys/checks.h"
#include "server/rpc/refusals.h"

namespace berth::checks {
namespace {

using google::protobuf::DynamicCastToGenerated;

constexpr char kNodesReason[] = "a multi-node job, whose nodes use their hosts' network,";

absl::Status NeedsPermission(const Call& call, absl::string_view what) {
  return Denied(
      *call.caller,
      absl::StrCat("lacks the privileged permission, which ", what,
                   " needs; do without it, or use a key that was made with --privileged"));
}

absl::Status Check(const Call& call, const v1::TaskDefinition& definition) {
  const std::optional<std::string> field = FirstPrivilegeIn(definition);
  if (!field) return absl::OkStatus();
  return NeedsPermission(
      call, absl::StrCat(*field, " of ", definition.family(), ":", definition.revision()));
}

absl::Status CheckNamed(const Call& call, absl::string_view reference) {
  const auto definition = RequireDefinition(call, reference, Revision::kLatestByDefault);
  return definition.ok() ? Check(call, *(*definition)->document) : absl::OkStatus();
}

// Even a change of count or placement puts the service's containers on other hosts, and a
// rollback brings back the last revision that succeeded.
absl::Status Check(const Call& call, const v1::UpdateServiceRequest& update) {
  const auto service = RequireService(call, update.cluster(), "", update.service());
  if (service.ok() && (*service)->active()) {
    RETURN_IF_ERROR(Check(call, *(*service)->task_template->definition));
    const auto& all = (*service)->record.deployments();
    const auto good = std::find_if(all.rbegin(), all.rend(), [](const Deployment& one) {
      return one.outcome() == Deployment::OUTCOME_SUCCESSFUL;
    });
    if (good != all.rend()) {
      ASSIGN_OR_RETURN(const auto task_template, call.state.InternTaskTemplate(good->launch()));
      RETURN_IF_ERROR(Check(call, *task_template->definition));
    }
  }
  return CheckNamed(call, update.task_definition());
}

absl::Status Check(const Call& call, const v1::RegisterJobDefinitionRequest& job) {
  if (job.has_node_properties()) return NeedsPermission(call, kNodesReason);
  v1::NodeRangeProperty range;
  *range.mutable_container() = job.container_properties();
  if (!CheckBatchBytes("", job).ok() || !CheckJobContainer("", range).ok()) return absl::OkStatus();
  const auto task = TaskDefinitionOf("", FamilyOfJobDefinition(job.job_definition_name()),
                                     /*multi_node=*/false, range.container());
  const std::optional<std::string> field = task.ok() ? FirstPrivilegeIn(*task) : std::nullopt;
  if (!field) return absl::OkStatus();
  return NeedsPermission(
      call, WithJobFieldPath("containerProperties", absl::InvalidArgumentError(*field)).message());
}

absl::Status Check(const Call& call, const v1::SubmitJobRequest& job) {
  const auto found =
      RequireJobDefinition(call, "", job.job_definition(), Revision::kLatestByDefault);
  if (!found.ok()) return absl::OkStatus();
  const JobDefinition& definition = **found;
  if (definition.document().has_node_properties()) return NeedsPermission(call, kNodesReason);
  return Check(
      call,
      *call.state.FindDefinition(definition.family(), definition.task_revisions(0))->document);
}

// The containers of a task share volumes and namespaces, so any one's privilege counts.
absl::Status Check(const Call& call, const v1::ExecStart& start) {
  const auto cluster = RequireClusterOf(call, start.task(), start.cluster());
  if (!cluster.ok()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const TaskPtr task, FindTask(call, **cluster, start.task()));
  return task == nullptr ? absl::OkStatus() : Check(call, *task->task_template->definition);
}

}  // namespace

absl::Status NoHostAccess(Call& call, const Message& request) {
  if (const auto* run = DynamicCastToGenerated<v1::RunTaskRequest>(&request)) {
    return CheckNamed(call, run->task_definition());
  }
  if (const auto* start = DynamicCastToGenerated<v1::StartTaskRequest>(&request)) {
    return CheckNamed(call, start->task_definition());
  }
  if (const auto* service = DynamicCastToGenerated<v1::CreateServiceRequest>(&request)) {
    return CheckNamed(call, service->task_definition());
  }
  if (const auto* update = DynamicCastToGenerated<v1::UpdateServiceRequest>(&request)) {
    return Check(call, *update);
  }
  if (const auto* job = DynamicCastToGenerated<v1::SubmitJobRequest>(&request)) {
    return Check(call, *job);
  }
  if (const auto* job = DynamicCastToGenerated<v1::RegisterJobDefinitionRequest>(&request)) {
    return Check(call, *job);
  }
  if (const auto* exec = DynamicCastToGenerated<v1::ExecRequest>(&request)) {
    return exec->has_start() ? Check(call, exec->start()) : absl::OkStatus();
  }
  const std::optional<std::string> field =
      FirstPrivilegeIn(dynamic_cast<const v1::RegisterTaskDefinitionRequest&>(request));
  return field ? NeedsPermission(call, *field) : absl::OkStatus();
}

absl::Status GrantsNoPrivilege(Call& call, const Message& request) {
  return dynamic_cast<const v1::CreateAccessKeyRequest&>(request).privileged()
             ? NeedsPermission(call, "making a key that has it")
             : absl::OkStatus();
}

}  // namespace berth::checks
