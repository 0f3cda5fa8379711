#include <algorithm>

#include "absl/strings/match.h"
#include "base/status.h"
#include "base/text.h"
#include "server/engine/registry.h"
#include "server/lookup/audience.h"
#include "server/lookup/lookup.h"
#include "server/modules/definitions/definition_notes.h"
#include "server/modules/definitions/definition_reaper.h"
#include "server/modules/definitions/definition_rules.h"
#include "server/modules/definitions/module.h"
#include "server/modules/definitions/owner_migration.h"
#include "server/modules/definitions/privileges.h"
#include "server/rpc/errors.h"
#include "server/rpc/field_rules.h"
#include "server/rpc/page.h"
#include "server/rpc/refusals.h"
#include "server/rpc/timestamps.h"

namespace berth::definitions {
namespace {

using DefinitionRecord = store::v1::Definition;

absl::string_view DefinitionStatus(const Definition& definition) {
  if (definition.record.status() == DefinitionRecord::STATUS_ACTIVE) return "ACTIVE";
  return definition.record.status() == DefinitionRecord::STATUS_INACTIVE ? "INACTIVE"
                                                                         : "DELETE_IN_PROGRESS";
}

std::string DefinitionArnOf(const Call& call, const Definition& definition) {
  return call.arns.OfDefinition(definition.document->family(), definition.document->revision());
}

void ShowDefinition(const Call& call, const Definition& definition, v1::TaskDefinition& out) {
  const DefinitionRecord& record = definition.record;
  out = *definition.document;
  out.set_task_definition_arn(DefinitionArnOf(call, definition));
  out.set_status(std::string(DefinitionStatus(definition)));
  out.set_registered_by(call.arns.root());
  SetTime(absl::FromUnixMicros(record.registered_at()), *out.mutable_registered_at());
  if (record.deregistered_at() != 0) {
    SetTime(absl::FromUnixMicros(record.deregistered_at()), *out.mutable_deregistered_at());
  }
  if (record.deleted_at() != 0) {
    SetTime(absl::FromUnixMicros(record.deleted_at()), *out.mutable_delete_requested_at());
  }
}

// Lists the revisions of a range of families, forwards or backwards. A position in the listing is
// the revision followed by the family.
template <typename Iterator>
void ListRevisions(const Call& call, Iterator family, Iterator end, bool descending,
                   absl::string_view status, Page& page,
                   v1::ListTaskDefinitionsResponse& response) {
  const absl::string_view after = page.after();
  for (; family != end; ++family) {
    const int64_t count = std::ssize(family->second);
    const int64_t step = descending ? -1 : 1;
    int64_t revision = descending ? count : 1;
    if (after.size() > 8 && after.substr(8) == family->first) {
      revision = static_cast<int64_t>(std::min<uint64_t>(ReadBigEndian(after), count + 1)) + step;
    }
    for (; revision >= 1 && revision <= count; revision += step) {
      const Definition& definition = family->second[revision - 1];
      // A page's token has the name of the last record that it admitted.
      if (!Audience(definition).Includes(*call.caller)) continue;
      const bool matches = IsVisible(call, definition) && DefinitionStatus(definition) == status;
      if (!page.Admit(BigEndian(revision) + family->first, matches)) return;
      if (matches) response.add_task_definition_arns(DefinitionArnOf(call, definition));
    }
  }
}

}  // namespace

absl::Status RegisterTaskDefinition(Call& call, const v1::RegisterTaskDefinitionRequest& request,
                                    v1::RegisterTaskDefinitionResponse& response) {
  ASSIGN_OR_RETURN(v1::TaskDefinition document, NormalizeDefinition(request));
  RETURN_IF_ERROR(CheckSharing(*call.caller, SharedWith(request.tags())));
  const Definition& definition = call.transaction.AddDefinition(std::move(document), request.tags(),
                                                                OwnershipBy(*call.caller));
  ShowDefinition(call, definition, *response.mutable_task_definition());
  *response.mutable_tags() = request.tags();
  for (v1::DefinitionNote& note : NotesOn(*definition.document)) {
    *response.add_notes() = std::move(note);
  }
  return absl::OkStatus();
}

absl::Status DescribeTaskDefinition(Call& call, const v1::DescribeTaskDefinitionRequest& request,
                                    v1::DescribeTaskDefinitionResponse& response) {
  const Cluster* cluster =
      request.cluster().empty() ? nullptr : FindCluster(call, request.cluster());
  ASSIGN_OR_RETURN(
      const Definition* definition,
      RequireDefinition(call, request.task_definition(), Revision::kLatestByDefault, cluster));
  ShowDefinition(call, *definition, *response.mutable_task_definition());
  if (Includes(request, "TAGS")) *response.mutable_tags() = definition->record.tags();
  return absl::OkStatus();
}

absl::Status DeregisterTaskDefinition(Call& call,
                                      const v1::DeregisterTaskDefinitionRequest& request,
                                      v1::DeregisterTaskDefinitionResponse& response) {
  ASSIGN_OR_RETURN(const Definition* definition,
                   RequireDefinition(call, request.task_definition(), Revision::kRequired));
  if (definition->record.status() == DefinitionRecord::STATUS_ACTIVE) {
    call.transaction.UpdateDefinition(*definition, [&](DefinitionRecord& record) {
      record.set_status(DefinitionRecord::STATUS_INACTIVE);
      record.set_deregistered_at(absl::ToUnixMicros(call.now()));
    });
  }
  ShowDefinition(call, *definition, *response.mutable_task_definition());
  return absl::OkStatus();
}

absl::Status DeleteTaskDefinitions(Call& call, const v1::DeleteTaskDefinitionsRequest& request,
                                   v1::DeleteTaskDefinitionsResponse& response) {
  RETURN_IF_ERROR(
      CheckCount("taskDefinitions", request.task_definitions_size(), 1, kMaxNamesPerCall));
  for (const std::string& reference : request.task_definitions()) {
    const auto fail = [&](const char* reason, absl::string_view detail) {
      v1::Failure& failure = *response.add_failures();
      failure.set_arn(reference);
      failure.set_reason(reason);
      failure.set_detail(std::string(detail));
    };
    const absl::StatusOr<const Definition*> definition =
        RequireDefinition(call, reference, Revision::kRequired);
    if (!definition.ok()) {
      fail("MISSING", definition.status().message());
    } else if ((*definition)->record.status() == DefinitionRecord::STATUS_ACTIVE) {
      fail("ACTIVE", "The revision is still ACTIVE. Deregister it first.");
    } else {
      call.transaction.UpdateDefinition(**definition, [&](DefinitionRecord& record) {
        record.set_status(DefinitionRecord::STATUS_DELETED);
        if (record.deleted_at() == 0) record.set_deleted_at(absl::ToUnixMicros(call.now()));
      });
      ShowDefinition(call, **definition, *response.add_task_definitions());
    }
  }
  return absl::OkStatus();
}

absl::Status ListTaskDefinitions(Call& call, const v1::ListTaskDefinitionsRequest& request,
                                 v1::ListTaskDefinitionsResponse& response) {
  const bool descending = request.sort() == "DESC";
  ASSIGN_OR_RETURN(Page page, Page::For(descending ? "revisions-down" : "revisions", request));
  const auto& families = call.state.families();
  auto first = families.begin();
  auto end = families.end();
  if (!request.family_prefix().empty()) {
    std::tie(first, end) = families.equal_range(request.family_prefix());
  } else if (page.after().size() > 8 && descending) {
    end = families.upper_bound(page.after().substr(8));
  } else if (page.after().size() > 8) {
    first = families.lower_bound(page.after().substr(8));
  }
  const std::string status = request.status().empty() ? "ACTIVE" : request.status();
  if (descending) {
    ListRevisions(call, std::make_reverse_iterator(end), std::make_reverse_iterator(first), true,
                  status, page, response);
  } else {
    ListRevisions(call, first, end, false, status, page, response);
  }
  response.set_next_token(page.NextToken());
  return absl::OkStatus();
}

absl::Status ListTaskDefinitionFamilies(Call& call,
                                        const v1::ListTaskDefinitionFamiliesRequest& request,
                                        v1::ListTaskDefinitionFamiliesResponse& response) {
  ASSIGN_OR_RETURN(Page page, Page::For("families", request));
  const auto& families = call.state.families();
  const auto is_visible = [&](const Definition& definition) { return IsVisible(call, definition); };
  auto it = page.after().empty() ? families.lower_bound(request.family_prefix())
                                 : families.upper_bound(page.after());
  for (; it != families.end() && absl::StartsWith(it->first, request.family_prefix()); ++it) {
    if (std::ranges::none_of(it->second, is_visible)) continue;
    const bool active =
        std::any_of(it->second.rbegin(), it->second.rend(), [&](const Definition& one) {
          return DefinitionStatus(one) == "ACTIVE" && is_visible(one);
        });
    const bool matches = request.status() != (active ? "INACTIVE" : "ACTIVE");
    if (!page.Admit(it->first, matches)) break;
    if (matches) response.add_families(it->first);
  }
  response.set_next_token(page.NextToken());
  return absl::OkStatus();
}

namespace {

absl::Status RegistersUnprivileged(Call& call, const v1::RegisterTaskDefinitionRequest& request) {
  const std::optional<std::string> field = FirstPrivilegeIn(call, request);
  return field ? LacksPrivilege(*call.caller, *field) : absl::OkStatus();
}

absl::Status DeregistersOwn(Call& call, const v1::DeregisterTaskDefinitionRequest& request) {
  return CheckMayChangeRevision(call, request.task_definition());
}

absl::Status DeletesOwn(Call& call, const v1::DeleteTaskDefinitionsRequest& request) {
  RETURN_IF_ERROR(
      CheckCount("taskDefinitions", request.task_definitions_size(), 1, kMaxNamesPerCall));
  for (const std::string& reference : request.task_definitions()) {
    RETURN_IF_ERROR(CheckMayChangeRevision(call, reference));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckMayChangeRevision(const Call& call, absl::string_view reference) {
  const auto definition = RequireDefinition(call, reference, Revision::kRequired);
  if (!definition.ok()) return absl::OkStatus();
  return Audience(**definition).CheckMayChange(*call.caller, "task definition " + Quote(reference));
}

void Register(Registry& registry) {
  registry.AddComponent<OwnerMigration, Transaction&>();
  registry.AddComponent<DefinitionReaper, Transaction&>();
  registry.AddTable<OwnerMigration>(kFamilyOwnerTable, &OwnerMigration::Load);
  registry.AddMethod<RegisterTaskDefinition>(
      rules::kDeploy.WithUnprivileged(Checking<RegistersUnprivileged>));
  registry.AddMethod<DeregisterTaskDefinition>(rules::kDeploy.WithScope(Checking<DeregistersOwn>));
  registry.AddMethod<DeleteTaskDefinitions>(rules::kDeploy.WithScope(Checking<DeletesOwn>));
  registry.AddMethod<DescribeTaskDefinition>(rules::kView);
  registry.AddMethod<ListTaskDefinitions>(rules::kView);
  registry.AddMethod<ListTaskDefinitionFamilies>(rules::kView);
}

}  // namespace berth::definitions
