#include "base/status.h"
#include "base/text.h"
#include "server/modules/capacity/group_view.h"
#include "server/modules/capacity/module.h"
#include "server/rpc/page.h"

namespace berth::capacity {
namespace {

absl::StatusOr<const Group*> RequireGroup(const Call& call, absl::string_view name) {
  const Group* group = call.state.FindGroup(name);
  if (group != nullptr && IsVisible(*group)) return group;
  return absl::NotFoundError(absl::StrCat("group: there is no instance group ", Quote(name), "; ",
                                          KnownGroups(call.state)));
}

}  // namespace

absl::Status ListInstanceGroups(Call& call, const v1::ListInstanceGroupsRequest& request,
                                v1::ListInstanceGroupsResponse& response) {
  ASSIGN_OR_RETURN(Page page, Page::For("groups", request));
  const auto& groups = call.state.groups();
  for (auto it = groups.upper_bound(page.after()); it != groups.end(); ++it) {
    const bool visible = IsVisible(it->second);
    if (!page.Admit(it->first, visible)) break;
    if (visible) ShowGroup(call, it->second, *response.add_groups());
  }
  response.set_next_token(page.NextToken());
  return absl::OkStatus();
}

absl::Status DescribeInstanceGroup(Call& call, const v1::DescribeInstanceGroupRequest& request,
                                   v1::DescribeInstanceGroupResponse& response) {
  ASSIGN_OR_RETURN(const Group* group, RequireGroup(call, request.group()));
  ASSIGN_OR_RETURN(Page page, Page::For("machines", request));
  ShowGroup(call, *group, *response.mutable_group());
  for (auto it = group->machines.upper_bound(page.after());
       it != group->machines.end() && page.Admit(it->first, true); ++it) {
    ShowMachine(call, *it->second, *response.add_machines());
  }
  response.set_next_token(page.NextToken());
  return absl::OkStatus();
}

absl::Status ResetInstanceGroup(Call& call, const v1::ResetInstanceGroupRequest& request,
                                v1::ResetInstanceGroupResponse& response) {
  ASSIGN_OR_RETURN(const Group* group, RequireGroup(call, request.group()));
  store::v1::Group record = group->record;
  record.clear_corrections();
  record.clear_launch_backoffs();
  call.transaction.PutGroup(std::move(record));
  ShowGroup(call, *group, *response.mutable_group());
  return absl::OkStatus();
}

}  // namespace berth::capacity
