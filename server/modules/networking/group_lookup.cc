#include "server/modules/networking/group_lookup.h"

#include <algorithm>

#include "base/text.h"
#include "protocol/agent_features.h"
#include "server/lookup/audience.h"
#include "server/rpc/errors.h"

namespace berth::networking {
namespace {

Audience AudienceOfGroup(const SecurityGroup& group) {
  return {group.ownership(), SharedWith(group.tags())};
}

absl::Status NoSuchGroup(const Call& call, absl::string_view field, const std::string& reference) {
  return EcsError(
      absl::StatusCode::kNotFound, "InvalidGroup.NotFound",
      absl::StrCat(
          field, ": there is no security group ", Quote(reference),
          "; see `berth security-group list`, or make it with `berth security-group create ",
          ShellWord(Excerpt(reference, 255)), "`", SharingHint(*call.caller)));
}

}  // namespace

bool CanSee(const Call& call, const SecurityGroup& group) {
  return AudienceOfGroup(group).Includes(*call.caller);
}

absl::StatusOr<const SecurityGroup*> RequireGroup(const Call& call, absl::string_view field,
                                                  const std::string& reference,
                                                  absl::string_view cluster) {
  if (reference.empty())
    return InvalidParameter(field, "is missing; give a security group's id or name");
  const SecurityGroup* by_id = call.state.FindSecurityGroup(reference);

  std::vector<std::string> clusters;
  if (!cluster.empty()) clusters.emplace_back(cluster);
  if (by_id != nullptr && CanSee(call, *by_id)) {
    if (AudienceOfGroup(*by_id).MatchFor(*call.caller, clusters) != Audience::Match::kNone)
      return by_id;
    return InvalidParameter(field, "the team of cluster ", by_id->ownership().owners(0),
                            " sets the rules of ", Quote(reference),
                            "; use another group, or share it with the tag ", kClustersTag, "=",
                            cluster);
  }
  std::vector<const SecurityGroup*> best;
  Audience::Match best_match = Audience::Match::kFallback;
  for (const auto& [id, group] : call.state.security_groups()) {
    if (group.name() != reference) continue;
    const Audience::Match match = AudienceOfGroup(group).MatchFor(*call.caller, clusters);
    if (match > best_match) best.clear();
    if (match >= best_match) best.push_back(&group);
    best_match = std::max(best_match, match);
  }
  if (best.empty()) return NoSuchGroup(call, field, reference);
  if (best.size() == 1) return best.front();
  return InvalidParameter(field, "several security groups are named ", Quote(reference),
                          "; give an id from `berth security-group list`");
}

absl::StatusOr<const SecurityGroup*> RequireOwnGroup(const Call& call, absl::string_view field,
                                                     const std::string& reference) {
  ASSIGN_OR_RETURN(const SecurityGroup* group, RequireGroup(call, field, reference));
  RETURN_IF_ERROR(AudienceOfGroup(*group).CheckMayChange(*call.caller,
                                                         "security group " + Quote(group->name())));
  return group;
}

absl::Status AddSecurityGroups(const Call& call, absl::string_view field,
                               const Repeated<std::string>& references, store::v1::Launch& launch) {
  for (const std::string& reference : references) {
    const absl::StatusOr<const SecurityGroup*> group =
        RequireGroup(call, field, reference, launch.cluster());
    // ECS has no exception of its own for this.
    if (!group.ok()) return absl::InvalidArgumentError(group.status().message());
    if (std::ranges::count(launch.security_groups(), (*group)->id()) == 0)
      launch.add_security_groups((*group)->id());
  }
  if (!references.empty())
    launch.mutable_shape()->add_features(std::string(kSecurityGroupsFeature));
  return absl::OkStatus();
}

bool Restricts(const State& state, const Repeated<std::string>& ids, bool egress) {
  const auto allows_all = [&](const store::v1::SecurityGroupRule& rule) {
    return rule.filter().egress() == egress && rule.filter().protocol() < 0 &&
           rule.filter().cidr() == "0.0.0.0/0";
  };
  bool has_group = false;
  for (const std::string& id : ids) {
    const SecurityGroup* group = state.FindSecurityGroup(id);
    if (group == nullptr) continue;
    if (std::ranges::any_of(group->rules(), allows_all)) return false;
    has_group = true;
  }
  return has_group;
}

absl::Status EndIfDryRun(bool dry_run) {
  if (!dry_run) return absl::OkStatus();
  return EcsError(absl::StatusCode::kFailedPrecondition, "DryRunOperation",
                  "Request would have succeeded, but DryRun flag is set.");
}

}  // namespace berth::networking
