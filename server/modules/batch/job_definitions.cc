#include "server/modules/batch/batch_lookup.h"
#include "server/modules/batch/job_rules.h"
#include "server/modules/batch/module.h"
#include "server/modules/definitions/definition_notes.h"
#include "server/rpc/errors.h"

namespace berth::batch {
namespace {

using absl::StrCat;

absl::StatusOr<std::vector<v1::TaskDefinition>> TaskDefinitionsOf(
    const v1::RegisterJobDefinitionRequest& request, const std::string& family) {
  if (request.type().empty())
    return InvalidParameter("type", "is required; use container or multinode");
  const bool multi_node = request.type() == "multinode";
  if (request.has_node_properties() != multi_node ||
      request.has_container_properties() == multi_node) {
    return InvalidParameter("type", request.type(), " takes ",
                            multi_node ? "nodeProperties, and no containerProperties"
                                       : "containerProperties, and no nodeProperties");
  }
  v1::NodeProperties nodes = request.node_properties();
  if (multi_node) {
    RETURN_IF_ERROR(CheckNodes("nodeProperties", nodes));
  } else {
    *nodes.add_node_range_properties()->mutable_container() = request.container_properties();
  }
  std::vector<v1::TaskDefinition> definitions;
  for (const v1::NodeRangeProperty& range : nodes.node_range_properties()) {
    const std::string field = multi_node ? StrCat("nodeProperties.nodeRangeProperties[",
                                                  definitions.size(), "].container")
                                         : "containerProperties";
    RETURN_IF_ERROR(CheckJobContainer(field, range));
    ASSIGN_OR_RETURN(definitions.emplace_back(),
                     TaskDefinitionOf(field, family, multi_node, range.container()));
  }
  return definitions;
}

v1::JobDefinition DocumentOf(const v1::RegisterJobDefinitionRequest& request) {
  v1::JobDefinition document;
  document.set_job_definition_name(request.job_definition_name());
  document.set_status("ACTIVE");
  document.set_type(request.type());
  *document.mutable_parameters() = request.parameters();
  *document.mutable_tags() = request.tags();
  *document.mutable_platform_capabilities() = request.platform_capabilities();
  if (request.has_scheduling_priority())
    document.set_scheduling_priority(request.scheduling_priority());
  if (request.has_container_properties())
    *document.mutable_container_properties() = request.container_properties();
  if (request.has_node_properties())
    *document.mutable_node_properties() = request.node_properties();
  if (request.has_retry_strategy()) *document.mutable_retry_strategy() = request.retry_strategy();
  if (request.has_propagate_tags()) document.set_propagate_tags(request.propagate_tags());
  if (request.has_timeout()) *document.mutable_timeout() = request.timeout();
  return document;
}

void ShowDefinition(const Call& call, const JobDefinition& definition, v1::JobDefinition& out) {
  out = definition.document();
  out.set_job_definition_arn(call.arns.OfBatch(kJobDefinitionKind, NameOf(definition)));
  out.set_container_orchestration_type("ECS");
}

// Lists one page of revisions. A position in the listing is the revision followed by the name.
void ListRevisions(const Call& call, const v1::DescribeJobDefinitionsRequest& request, Page& page,
                   v1::DescribeJobDefinitionsResponse& response) {
  const std::string& after = page.after();
  const std::string only(BatchNameIn(request.job_definition_name(), kJobDefinitionKind));
  const std::string resumed = after.size() > 8 ? after.substr(8) : "";
  const auto& all = call.state.jobs().definitions();
  for (auto entry = all.lower_bound(std::max(only, resumed));
       entry != all.end() && PassesFilter(only, entry->first); ++entry) {
    uint64_t next = entry->second.size() + 1;
    if (entry->first == resumed) next = std::min(next, ReadBigEndian(after));
    for (; next > 1; --next) {
      const JobDefinition& definition = entry->second[next - 2];
      if (!AudienceOf(call, definition).Includes(*call.caller)) continue;
      const bool matches = PassesFilter(request.status(), definition.document().status());
      if (!page.Admit(BigEndian(next - 1) + entry->first, matches)) return;
      if (matches) ShowDefinition(call, definition, *response.add_job_definitions());
    }
  }
}

}  // namespace

absl::Status RegisterJobDefinition(Call& call, const v1::RegisterJobDefinitionRequest& request,
                                   v1::RegisterJobDefinitionResponse& response) {
  const std::string& name = request.job_definition_name();
  RETURN_IF_ERROR(CheckBatchName("jobDefinitionName", name));
  RETURN_IF_ERROR(CheckBatchBytes("jobDefinition", request));
  RETURN_IF_ERROR(
      CheckRange("schedulingPriority", request.scheduling_priority(), 0, Job::kMaxPriority));
  RETURN_IF_ERROR(CheckRetryStrategy(request.retry_strategy()));
  RETURN_IF_ERROR(CheckJobTimeout(request.timeout()));
  RETURN_IF_ERROR(CheckBatchTags("tags", request.tags(), {kClustersTag}));
  RETURN_IF_ERROR(CheckSharing(*call.caller, TagValue(request.tags(), kClustersTag)));
  JobDefinition record;
  record.set_family(FamilyOfJobDefinition(name));
  ASSIGN_OR_RETURN(std::vector<v1::TaskDefinition> tasks,
                   TaskDefinitionsOf(request, record.family()));

  for (v1::TaskDefinition& task : tasks) {
    for (v1::DefinitionNote& note : definitions::NotesOn(task))
      *response.add_notes() = std::move(note);
    const Definition& added =
        call.transaction.AddDefinition(std::move(task), {}, OwnershipBy(*call.caller));
    record.add_task_revisions(added.document->revision());
  }
  const auto& all = call.state.jobs().definitions();
  const auto earlier = all.find(name);
  *record.mutable_document() = DocumentOf(request);
  record.mutable_document()->set_revision(
      earlier == all.end() ? 1 : static_cast<int32_t>(earlier->second.size()) + 1);
  response.set_job_definition_name(name);
  response.set_revision(record.document().revision());
  response.set_job_definition_arn(call.arns.OfBatch(kJobDefinitionKind, NameOf(record)));
  call.transaction.jobs().PutDefinition(std::move(record));
  return absl::OkStatus();
}

absl::Status DeregisterJobDefinition(Call& call, const v1::DeregisterJobDefinitionRequest& request,
                                     v1::DeregisterJobDefinitionResponse& /*response*/) {
  ASSIGN_OR_RETURN(
      const JobDefinition* definition,
      RequireJobDefinition(call, "jobDefinition", request.job_definition(), Revision::kRequired));
  for (const int32_t revision : definition->task_revisions()) {
    const Definition& task = *call.state.FindDefinition(definition->family(), revision);
    if (task.record.status() != store::v1::Definition::STATUS_ACTIVE) continue;
    call.transaction.UpdateDefinition(task, [&](store::v1::Definition& record) {
      record.set_status(store::v1::Definition::STATUS_INACTIVE);
      record.set_deregistered_at(absl::ToUnixMicros(call.now()));
    });
  }
  JobDefinition record = *definition;
  record.mutable_document()->set_status("INACTIVE");
  call.transaction.jobs().PutDefinition(std::move(record));
  return absl::OkStatus();
}

absl::Status DescribeJobDefinitions(Call& call, const v1::DescribeJobDefinitionsRequest& request,
                                    v1::DescribeJobDefinitionsResponse& response) {
  RETURN_IF_ERROR(
      CheckCount("jobDefinitions", request.job_definitions_size(), 0, Page::kDefaultSize));
  for (const std::string& reference : request.job_definitions()) {
    const absl::StatusOr<const JobDefinition*> found =
        RequireJobDefinition(call, "jobDefinitions", reference, Revision::kLatestByDefault);
    if (!found.ok() || !PassesFilter(request.status(), (*found)->document().status())) continue;
    ShowDefinition(call, **found, *response.add_job_definitions());
  }
  if (!request.job_definitions().empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(Page page, Page::For(kJobDefinitionKind, request));
  ListRevisions(call, request, page, response);
  response.set_next_token(page.NextToken());
  return absl::OkStatus();
}

}  // namespace berth::batch
