// EC2's calls that create, list, tag and delete security groups.

#include <algorithm>
#include <vector>

#include "absl/container/btree_set.h"
#include "absl/strings/match.h"
#include "base/ipv4.h"
#include "base/listing.h"
#include "base/text.h"
#include "model/work_in_use.h"
#include "server/engine/registry.h"
#include "server/lookup/audience.h"
#include "server/lookup/lookup.h"
#include "server/modules/networking/filters.h"
#include "server/modules/networking/group_lookup.h"
#include "server/modules/networking/interfaces.h"
#include "server/modules/networking/module.h"
#include "server/modules/networking/rule_forms.h"
#include "server/rpc/errors.h"
#include "server/rpc/tag_lists.h"

namespace berth::networking {
namespace {

constexpr size_t kMaxSecurityGroups = 10'000;
constexpr int kMaxTaggedResources = 20;
constexpr size_t kTasksNamed = 3;

std::string ArnOfGroup(const Call& call, const std::string& id) {
  return call.arns.OfService("ec2", "security-group/" + id);
}

absl::Status CheckNewGroup(const Call& call, const SecurityGroup& group) {
  for (const auto& [id, other] : call.state.security_groups()) {
    const bool is_namesake =
        other.name() == group.name() &&
        std::ranges::equal(other.ownership().owners(), group.ownership().owners());
    if (id != group.id() && !is_namesake) continue;
    const char* const remedy =
        CanSee(call, other) ? "; use it" : ", and is not your team's; ask an admin to share it";
    return EcsError(absl::StatusCode::kAlreadyExists, "InvalidGroup.Duplicate",
                    absl::StrCat("GroupName: the security group ", Quote(group.name()),
                                 " already exists", remedy, ", or choose another name"));
  }
  if (call.state.security_groups().size() < kMaxSecurityGroups) return absl::OkStatus();
  return EcsError(absl::StatusCode::kFailedPrecondition, "SecurityGroupLimitExceeded",
                  absl::StrCat("there are ", WithCommas(kMaxSecurityGroups),
                               " security groups, which is the limit; delete some"));
}

// A name that begins with "sg-" becomes the id, so that files which name a group of AWS's need no
// edit.
absl::Status CreateSecurityGroup(Random& random, Call& call,
                                 const ec2::CreateSecurityGroupRequest& request,
                                 ec2::CreateSecurityGroupResponse& response) {
  const std::string& name = request.group_name();
  if (name.empty()) return InvalidParameter("GroupName", "is missing; give the group a name");
  if (name == kNotOtherClusters || LooksLikeAddress(name))
    return InvalidParameter("GroupName", Quote(name),
                            " would be read as addresses in a rule; choose another name");
  RETURN_IF_ERROR(CheckEc2Text("GroupName", name));
  RETURN_IF_ERROR(CheckEc2Text("GroupDescription", request.group_description()));
  RETURN_IF_ERROR(CheckEc2Text("VpcId", request.vpc_id()));
  const bool name_is_id = absl::StartsWith(name, "sg-");
  if (name_is_id) RETURN_IF_ERROR(CheckName("GroupName", name));
  SecurityGroup group;
  group.set_id(name_is_id ? name : NewEc2Id("sg", random));
  group.set_name(name);
  group.set_description(request.group_description());
  group.set_vpc_id(request.vpc_id().empty() ? kVpcId : request.vpc_id());
  *group.mutable_ownership() = OwnershipBy(*call.caller);
  ASSIGN_OR_RETURN(*group.mutable_tags(), TagsFrom(request.tag_specifications()));
  RETURN_IF_ERROR(CheckSharing(*call.caller, SharedWith(group.tags())));
  *group.add_rules() = DefaultEgressRule(random);
  RETURN_IF_ERROR(CheckNewGroup(call, group));
  RETURN_IF_ERROR(EndIfDryRun(request.dry_run()));

  response.set_group_id(group.id());
  response.set_security_group_arn(ArnOfGroup(call, group.id()));
  *response.mutable_tags() = TagsAs<ec2::Tag>(group.tags());
  call.transaction.PutSecurityGroup(std::move(group));
  return absl::OkStatus();
}

bool HasRuleNaming(const SecurityGroup& group, const std::string& id) {
  return std::ranges::any_of(group.rules(),
                             [&](const GroupRule& rule) { return rule.filter().group() == id; });
}

// Another team's rule must not keep a group alive, nor let in whoever takes its id next.
void RemoveRulesNaming(Call& call, const std::string& id) {
  std::vector<SecurityGroup> changed;
  for (const auto& [other_id, other] : call.state.security_groups()) {
    if (HasRuleNaming(other, id)) changed.push_back(other);
  }
  for (SecurityGroup& group : changed) {
    auto& rules = *group.mutable_rules();
    rules.erase(std::remove_if(rules.begin(), rules.end(),
                               [&](const GroupRule& rule) { return rule.filter().group() == id; }),
                rules.end());
    call.transaction.PutSecurityGroup(std::move(group));
  }
}

// Returns the services, tasks and groups that need the group. Those that the caller may not see are
// not named.
absl::btree_set<std::string> UsersOf(const Call& call, const std::string& id) {
  const auto uses = [&](const TaskTemplate& tasks) {
    return std::ranges::count(tasks.record.security_groups(), id) > 0;
  };
  absl::btree_set<std::string> users;
  const auto add = [&](const std::string& cluster, const std::string& what) {
    users.insert(call.caller->CanAccess(cluster) ? absl::StrCat(what, " of cluster ", cluster)
                                                 : "another team's tasks");
  };
  for (const auto& [name, cluster] : call.state.clusters()) {
    for (const std::string& work : WorkThat(call.state, *cluster, uses)) add(name, work);
  }
  for (const auto& [task_id, task] : call.state.tasks()) {
    if (task->status != TaskStatus::kStopped && uses(*task->task_template))
      add(task->cluster(), users.size() < kTasksNamed ? "task " + task_id.Short() : "other tasks");
  }
  for (const auto& [other_id, other] : call.state.security_groups()) {
    if (other_id != id && CanSee(call, other) && HasRuleNaming(other, id))
      users.insert("a rule of " + Quote(other.name()));
  }
  return users;
}

absl::Status DeleteSecurityGroup(Call& call, const ec2::DeleteSecurityGroupRequest& request,
                                 ec2::DeleteSecurityGroupResponse& response) {
  ASSIGN_OR_RETURN(const SecurityGroup* group, RequireOwnGroup(call, request));
  if (const absl::btree_set<std::string> users = UsersOf(call, group->id()); !users.empty()) {
    return EcsError(absl::StatusCode::kFailedPrecondition, "DependencyViolation",
                    absl::StrCat("the security group ", Quote(group->name()), " is used by ",
                                 Listed(std::vector(users.begin(), users.end())),
                                 "; change or stop those first"));
  }
  RETURN_IF_ERROR(EndIfDryRun(request.dry_run()));
  response.set_succeeded(true);
  response.set_group_id(group->id());
  call.transaction.EraseSecurityGroup(*group);
  RemoveRulesNaming(call, response.group_id());
  return absl::OkStatus();
}

FilterFacts FactsOfGroup(const Call& call, const SecurityGroup& group) {
  FilterFacts facts{{"group-id", group.id()},
                    {"group-name", group.name()},
                    {"description", group.description()},
                    {"vpc-id", group.vpc_id()},
                    {"owner-id", call.arns.account_id()}};
  AddTagFacts(group.tags(), facts);
  for (const GroupRule& rule : group.rules()) {
    if (!rule.filter().has_group()) continue;
    facts.emplace_back(
        rule.filter().egress() ? "egress.ip-permission.group-id" : "ip-permission.group-id",
        rule.filter().group());
  }
  return facts;
}

void ShowGroup(const Call& call, const SecurityGroup& group, ec2::SecurityGroup& out) {
  out.set_group_id(group.id());
  out.set_group_name(group.name());
  out.set_group_description(group.description());
  out.set_security_group_arn(ArnOfGroup(call, group.id()));
  out.set_owner_id(call.arns.account_id());
  out.set_vpc_id(group.vpc_id());
  *out.mutable_tags() = TagsAs<ec2::Tag>(group.tags());
  *out.mutable_owners() = group.ownership().owners();
  ShowPermissions(call, group, out);
}

absl::Status DescribeSecurityGroups(Call& call, const ec2::DescribeSecurityGroupsRequest& request,
                                    ec2::DescribeSecurityGroupsResponse& response) {
  RETURN_IF_ERROR(CheckFilters(request.filters(),
                               {"group-id", "group-name", "description", "vpc-id", "owner-id",
                                "ip-permission.group-id", "egress.ip-permission.group-id"}));
  RETURN_IF_ERROR(CheckCount("GroupIds", request.group_ids_size() + request.group_names_size(), 0,
                             kMaxNamesPerCall));
  ASSIGN_OR_RETURN(Page page, Ec2Page("security-groups", request));
  absl::btree_set<std::string> wanted;
  for (const auto& [field, references] :
       {std::pair("GroupIds", &request.group_ids()), {"GroupNames", &request.group_names()}}) {
    for (const std::string& reference : *references) {
      ASSIGN_OR_RETURN(const SecurityGroup* group, RequireGroup(call, field, reference));
      wanted.insert(group->id());
    }
  }
  RETURN_IF_ERROR(EndIfDryRun(request.dry_run()));
  const auto& groups = call.state.security_groups();
  for (auto entry = groups.upper_bound(page.after()); entry != groups.end(); ++entry) {
    const auto& [id, group] = *entry;
    if ((!wanted.empty() && !wanted.contains(id)) || !CanSee(call, group)) continue;
    const bool matches =
        request.filters().empty() || PassesFilters(request.filters(), FactsOfGroup(call, group));
    if (!page.Admit(id, matches, matches ? 1 + group.rules_size() : 1)) break;
    if (matches) ShowGroup(call, group, *response.add_security_groups());
  }
  response.set_next_token(page.NextToken());
  return absl::OkStatus();
}

// Returns the id of the group that has the rule, or else `id` itself.
std::string GroupIdFor(const Call& call, const std::string& id) {
  if (!absl::StartsWith(id, "sgr-")) return id;
  for (const auto& [group_id, group] : call.state.security_groups()) {
    if (CanSee(call, group) && std::ranges::count(group.rules(), id, &GroupRule::id) > 0)
      return group_id;
  }
  return id;
}

// Applies `change` to the tags of each group and rule that a request names, or to none.
template <typename Request>
absl::Status ChangeTags(Call& call, const Request& request,
                        absl::FunctionRef<absl::Status(Repeated<v1::Tag>&)> change) {
  RETURN_IF_ERROR(CheckCount("Resources", request.resource_ids_size(), 1, kMaxTaggedResources));
  std::map<std::string, SecurityGroup> changed;
  for (const std::string& id : request.resource_ids()) {
    ASSIGN_OR_RETURN(const SecurityGroup* stored,
                     RequireOwnGroup(call, "Resources", GroupIdFor(call, id)));
    SecurityGroup& group = changed.try_emplace(stored->id(), *stored).first->second;
    const auto rule = std::ranges::find(*group.mutable_rules(), id, &GroupRule::id);
    RETURN_IF_ERROR(change(rule == group.mutable_rules()->end() ? *group.mutable_tags()
                                                                : *rule->mutable_tags()));
    if (SharedWith(group.tags()) != SharedWith(stored->tags()))
      RETURN_IF_ERROR(CheckSharing(*call.caller, SharedWith(group.tags())));
    RETURN_IF_ERROR(CheckGroupSize(group));
  }
  RETURN_IF_ERROR(EndIfDryRun(request.dry_run()));
  for (auto& [id, group] : changed) call.transaction.PutSecurityGroup(std::move(group));
  return absl::OkStatus();
}

absl::Status CreateTags(Call& call, const ec2::CreateTagsRequest& request,
                        ec2::CreateTagsResponse& response) {
  response.set_succeeded(true);
  return ChangeTags(call, request, [&](Repeated<v1::Tag>& tags) {
    return MergeTags("Tags", TagsAs(request.tags()), tags);
  });
}

// As in EC2, no tags means all of them, and a tag with a value is deleted only if it has that
// value.
absl::Status DeleteTags(Call& call, const ec2::DeleteTagsRequest& request,
                        ec2::DeleteTagsResponse& response) {
  response.set_succeeded(true);
  const auto is_named = [&](const v1::Tag& tag) {
    return request.tags().empty() ||
           std::ranges::any_of(request.tags(), [&](const ec2::Tag& named) {
             return named.key() == tag.key() &&
                    (!named.has_value() || named.value() == tag.value());
           });
  };
  return ChangeTags(call, request, [&](Repeated<v1::Tag>& tags) {
    tags.erase(std::remove_if(tags.begin(), tags.end(), is_named), tags.end());
    return absl::OkStatus();
  });
}

}  // namespace

void RegisterGroupCalls(Registry& registry) {
  registry.AddMethod<CreateSecurityGroup>(rules::kDeploy);
  registry.AddMethod<DeleteSecurityGroup>(rules::kDeploy);
  registry.AddMethod<CreateTags>(rules::kDeploy);
  registry.AddMethod<DeleteTags>(rules::kDeploy);
  registry.AddMethod<DescribeSecurityGroups>(rules::kView);
}

}  // namespace berth::networking
