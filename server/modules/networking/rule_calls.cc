// EC2's calls that add, change, list and remove the rules of a security group.

#include <algorithm>

#include "absl/container/btree_set.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "base/text.h"
#include "server/engine/registry.h"
#include "server/lookup/lookup.h"
#include "server/modules/networking/filters.h"
#include "server/modules/networking/group_lookup.h"
#include "server/modules/networking/interfaces.h"
#include "server/modules/networking/module.h"
#include "server/modules/networking/rule_forms.h"
#include "server/rpc/errors.h"

namespace berth::networking {
namespace {

constexpr bool kIngress = false;
constexpr bool kEgress = true;

std::string KeyOfRule(const GroupRule& rule) { return rule.filter().SerializeAsString(); }

absl::Status NoSuchRule(const std::string& id) {
  return EcsError(absl::StatusCode::kNotFound, "InvalidSecurityGroupRuleId.NotFound",
                  absl::StrCat("SecurityGroupRuleId: there is no such rule as ", Quote(id),
                               "; see `berth security-group describe`"));
}

// A request gives either a list of permissions, or the fields of one.
template <typename Request>
absl::StatusOr<std::vector<GroupRule>> RulesIn(const Call& call, const Request& request,
                                               bool egress) {
  Repeated<ec2::IpPermission> permissions = request.ip_permissions();
  if (!request.ip_protocol().empty() || !request.cidr_ip().empty()) {
    ec2::IpPermission& single = *permissions.Add();
    single.set_ip_protocol(request.ip_protocol());
    if (request.has_from_port()) single.set_from_port(request.from_port());
    if (request.has_to_port()) single.set_to_port(request.to_port());
    single.add_ip_ranges()->set_cidr_ip(request.cidr_ip());
  }
  return RulesFrom(call, permissions, egress);
}

// Returns the group's own rule for each of `wanted`.
absl::StatusOr<std::vector<GroupRule*>> RequireRules(SecurityGroup& group,
                                                     const std::vector<GroupRule>& wanted) {
  absl::flat_hash_map<std::string, GroupRule*> by_key;
  for (GroupRule& rule : *group.mutable_rules()) by_key[KeyOfRule(rule)] = &rule;
  std::vector<GroupRule*> found;
  for (const GroupRule& rule : wanted) {
    if (found.emplace_back(by_key[KeyOfRule(rule)]) != nullptr) continue;
    return EcsError(absl::StatusCode::kNotFound, "InvalidPermission.NotFound",
                    absl::StrCat("the security group ", Quote(group.name()), " has no rule for ",
                                 DescribeRule(rule), "; see `berth security-group describe`"));
  }
  return found;
}

template <typename Response>
absl::Status StoreRules(Call& call, SecurityGroup group, bool dry_run, Response& response) {
  RETURN_IF_ERROR(CheckGroupSize(group));
  absl::flat_hash_set<std::string> keys;
  for (const GroupRule& rule : group.rules()) {
    if (keys.insert(KeyOfRule(rule)).second) continue;
    return EcsError(absl::StatusCode::kAlreadyExists, "InvalidPermission.Duplicate",
                    absl::StrCat("the rule for ", DescribeRule(rule),
                                 " already exists in security group ", Quote(group.name())));
  }
  RETURN_IF_ERROR(EndIfDryRun(dry_run));
  call.transaction.PutSecurityGroup(std::move(group));
  response.set_succeeded(true);
  return absl::OkStatus();
}

template <bool kIsEgress, typename Request, typename Response>
absl::Status Authorize(Random& random, Call& call, const Request& request, Response& response) {
  ASSIGN_OR_RETURN(const SecurityGroup* stored, RequireOwnGroup(call, request));
  ASSIGN_OR_RETURN(std::vector<GroupRule> rules, RulesIn(call, request, kIsEgress));
  if (rules.empty()) return InvalidParameter("IpPermissions", "is missing; say what to allow");
  ASSIGN_OR_RETURN(const Repeated<v1::Tag> tags, TagsFrom(request.tag_specifications()));
  SecurityGroup group = *stored;
  for (GroupRule& rule : rules) {
    rule.set_id(NewEc2Id("sgr", random));
    *rule.mutable_tags() = tags;
    ShowRule(call, group, rule, *response.add_rules());
    *group.add_rules() = std::move(rule);
  }
  return StoreRules(call, std::move(group), request.dry_run(), response);
}

template <bool kIsEgress, typename Request, typename Response>
absl::Status Revoke(Call& call, const Request& request, Response& response) {
  ASSIGN_OR_RETURN(const SecurityGroup* stored, RequireOwnGroup(call, request));
  ASSIGN_OR_RETURN(const std::vector<GroupRule> wanted, RulesIn(call, request, kIsEgress));
  RETURN_IF_ERROR(CheckCount("IpPermissions", std::ssize(wanted) + request.rule_ids_size(), 1,
                             kMaxRulesOfGroup));
  SecurityGroup group = *stored;
  ASSIGN_OR_RETURN(const std::vector<GroupRule*> found, RequireRules(group, wanted));
  absl::btree_set<std::string> ids(request.rule_ids().begin(), request.rule_ids().end());
  for (const GroupRule* rule : found) ids.insert(rule->id());
  group.clear_rules();
  for (const GroupRule& rule : stored->rules()) {
    if (rule.filter().egress() != kIsEgress || ids.erase(rule.id()) == 0) *group.add_rules() = rule;
  }
  if (!ids.empty()) return NoSuchRule(*ids.begin());
  return StoreRules(call, std::move(group), request.dry_run(), response);
}

template <bool kIsEgress, typename Request, typename Response>
absl::Status UpdateDescriptions(Call& call, const Request& request, Response& response) {
  ASSIGN_OR_RETURN(const SecurityGroup* stored, RequireOwnGroup(call, request));
  ASSIGN_OR_RETURN(const std::vector<GroupRule> wanted,
                   RulesFrom(call, request.ip_permissions(), kIsEgress));
  SecurityGroup group = *stored;
  ASSIGN_OR_RETURN(const std::vector<GroupRule*> found, RequireRules(group, wanted));
  for (size_t index = 0; index < found.size(); ++index)
    found[index]->set_description(wanted[index].description());
  return StoreRules(call, std::move(group), request.dry_run(), response);
}

absl::Status ModifySecurityGroupRules(Call& call,
                                      const ec2::ModifySecurityGroupRulesRequest& request,
                                      ec2::ModifySecurityGroupRulesResponse& response) {
  ASSIGN_OR_RETURN(const SecurityGroup* stored,
                   RequireOwnGroup(call, "GroupId", request.group_id()));
  RETURN_IF_ERROR(CheckCount("SecurityGroupRules", request.updates_size(), 1, kMaxRulesOfGroup));
  SecurityGroup group = *stored;
  RETURN_IF_ERROR(
      CheckEach("SecurityGroupRules", request.updates(),
                [&](const std::string& path, const ec2::RuleUpdate& update) -> absl::Status {
                  const auto rule =
                      std::ranges::find(*group.mutable_rules(), update.rule_id(), &GroupRule::id);
                  if (rule == group.mutable_rules()->end()) return NoSuchRule(update.rule_id());
                  ASSIGN_OR_RETURN(const GroupRule wanted,
                                   RuleFrom(call, path, update.content(), rule->filter().egress()));
                  *rule->mutable_filter() = wanted.filter();
                  rule->set_description(wanted.description());
                  return absl::OkStatus();
                }));
  return StoreRules(call, std::move(group), request.dry_run(), response);
}

FilterFacts FactsOfRule(const SecurityGroup& group, const GroupRule& rule) {
  FilterFacts facts{{"group-id", group.id()}, {"security-group-rule-id", rule.id()}};
  AddTagFacts(rule.tags(), facts);
  return facts;
}

// Returns the rules that the request's ids and its filters on groups leave, by their ids.
std::map<absl::string_view, std::pair<const SecurityGroup*, const GroupRule*>> CandidateRules(
    const Call& call, const ec2::DescribeSecurityGroupRulesRequest& request) {
  const absl::flat_hash_set<absl::string_view> ids(request.rule_ids().begin(),
                                                   request.rule_ids().end());
  Repeated<ec2::Filter> on_groups;
  for (const ec2::Filter& filter : request.filters()) {
    if (filter.name() == "group-id" && ids.empty()) *on_groups.Add() = filter;
  }
  std::map<absl::string_view, std::pair<const SecurityGroup*, const GroupRule*>> candidates;
  for (const auto& [id, group] : call.state.security_groups()) {
    if (!CanSee(call, group) ||
        (!on_groups.empty() && !PassesFilters(on_groups, {{"group-id", id}})))
      continue;
    for (const GroupRule& rule : group.rules()) {
      if (ids.empty() || ids.contains(rule.id())) candidates[rule.id()] = {&group, &rule};
    }
  }
  return candidates;
}

absl::Status DescribeSecurityGroupRules(Call& call,
                                        const ec2::DescribeSecurityGroupRulesRequest& request,
                                        ec2::DescribeSecurityGroupRulesResponse& response) {
  RETURN_IF_ERROR(CheckFilters(request.filters(), {"group-id", "security-group-rule-id"}));
  RETURN_IF_ERROR(CheckCount("SecurityGroupRuleIds", request.rule_ids_size(), 0, kMaxNamesPerCall));
  ASSIGN_OR_RETURN(Page page, Ec2Page("security-group-rules", request));
  const auto candidates = CandidateRules(call, request);
  for (const std::string& id : request.rule_ids()) {
    if (!candidates.contains(id)) return NoSuchRule(id);
  }
  RETURN_IF_ERROR(EndIfDryRun(request.dry_run()));
  for (auto entry = candidates.upper_bound(page.after()); entry != candidates.end(); ++entry) {
    const auto [group, rule] = entry->second;
    const bool matches = PassesFilters(request.filters(), FactsOfRule(*group, *rule));
    if (!page.Admit(entry->first, matches)) break;
    if (matches) ShowRule(call, *group, *rule, *response.add_rules());
  }
  response.set_next_token(page.NextToken());
  return absl::OkStatus();
}

}  // namespace

void RegisterRuleCalls(Registry& registry) {
  registry.AddMethod<Authorize<kIngress, ec2::AuthorizeSecurityGroupIngressRequest,
                               ec2::AuthorizeSecurityGroupIngressResponse>>(rules::kDeploy);
  registry.AddMethod<Authorize<kEgress, ec2::AuthorizeSecurityGroupEgressRequest,
                               ec2::AuthorizeSecurityGroupEgressResponse>>(rules::kDeploy);
  registry.AddMethod<Revoke<kIngress, ec2::RevokeSecurityGroupIngressRequest,
                            ec2::RevokeSecurityGroupIngressResponse>>(rules::kDeploy);
  registry.AddMethod<Revoke<kEgress, ec2::RevokeSecurityGroupEgressRequest,
                            ec2::RevokeSecurityGroupEgressResponse>>(rules::kDeploy);
  registry.AddMethod<
      UpdateDescriptions<kIngress, ec2::UpdateSecurityGroupRuleDescriptionsIngressRequest,
                         ec2::UpdateSecurityGroupRuleDescriptionsIngressResponse>>(rules::kDeploy);
  registry
      .AddMethod<UpdateDescriptions<kEgress, ec2::UpdateSecurityGroupRuleDescriptionsEgressRequest,
                                    ec2::UpdateSecurityGroupRuleDescriptionsEgressResponse>>(
          rules::kDeploy);
  registry.AddMethod<ModifySecurityGroupRules>(rules::kDeploy);
  registry.AddMethod<DescribeSecurityGroupRules>(rules::kView);
}

}  // namespace berth::networking
