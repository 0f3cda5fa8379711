#include "server/lookup/audience.h"

#include <algorithm>
#include <functional>

#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/text.h"
#include "server/rpc/errors.h"
#include "server/rpc/field_rules.h"
#include "server/rpc/refusals.h"

namespace berth {
namespace {

bool Lists(const Repeated<std::string>& clusters, absl::string_view cluster) {
  return std::ranges::find(clusters, cluster) != clusters.end();
}

bool IsOwnerOrUser(const store::v1::Ownership& ownership, absl::string_view cluster) {
  return Lists(ownership.owners(), cluster) || Lists(ownership.users(), cluster);
}

}  // namespace

absl::string_view SharedWith(const Tags& tags) {
  const auto tag = std::ranges::find(tags, kClustersTag, &v1::Tag::key);
  return tag == tags.end() ? absl::string_view() : absl::string_view(tag->value());
}

absl::Status CheckSharing(const Caller& caller, absl::string_view clusters) {
  if (clusters == kEveryCluster) {
    return caller.confined() ? OutOfScope(caller, "sharing with every cluster") : absl::OkStatus();
  }
  for (const absl::string_view cluster : absl::StrSplit(clusters, ' ', absl::SkipEmpty())) {
    if (!CheckName("", cluster).ok()) {
      return InvalidParameter(
          "tags[berth:clusters]", Quote(clusters),
          " is not valid; give the names of clusters with spaces between them, or * for all");
    }
    if (!caller.CanAccess(cluster))
      return OutOfScope(caller, "sharing with cluster " + Quote(cluster));
  }
  return absl::OkStatus();
}

store::v1::Ownership OwnershipBy(const Caller& caller) {
  store::v1::Ownership ownership;
  ownership.mutable_owners()->Assign(caller.clusters.begin(), caller.clusters.end());
  return ownership;
}

void ShareWithService(Transaction& transaction, const store::v1::Launch& deployment) {
  const State& state = transaction.state();
  const std::string& cluster = deployment.cluster();
  const Definition& definition = *state.FindDefinition(deployment.family(), deployment.revision());
  if (!IsOwnerOrUser(definition.record.ownership(), cluster)) {
    transaction.UpdateDefinition(definition, [&](store::v1::Definition& record) {
      record.mutable_ownership()->add_users(cluster);
    });
  }
  for (const std::string& id : deployment.security_groups()) {
    const SecurityGroup* group = state.FindSecurityGroup(id);
    if (group == nullptr || IsOwnerOrUser(group->ownership(), cluster)) continue;
    SecurityGroup shared = *group;
    shared.mutable_ownership()->add_users(cluster);
    transaction.PutSecurityGroup(std::move(shared));
  }
}

bool Audience::Names(absl::string_view cluster) const {
  if (Lists(ownership_.owners(), cluster)) return true;
  const auto shared = absl::StrSplit(shared_with_, ' ');
  return std::find(shared.begin(), shared.end(), cluster) != shared.end();
}

bool Audience::Reaches(absl::string_view cluster) const {
  return shared_with_ == kEveryCluster || Names(cluster) || Lists(ownership_.users(), cluster);
}

bool Audience::Includes(const Caller& caller) const {
  return !caller.confined() ||
         std::ranges::any_of(caller.clusters, std::bind_front(&Audience::Reaches, this));
}

absl::Status Audience::CheckMayChange(const Caller& caller, absl::string_view what) const {
  const auto& owners = ownership_.owners();
  if (!caller.confined() ||
      (!owners.empty() &&
       std::ranges::all_of(owners, std::bind_front(&Caller::CanAccess, &caller)))) {
    return absl::OkStatus();
  }
  return Denied(caller,
                absl::StrCat("is confined, and ", what,
                             " was made by a key for other clusters too; make one of your own"));
}

Audience::Match Audience::MatchFor(const Caller& caller,
                                   std::span<const std::string> clusters) const {
  if (!Includes(caller)) return Match::kNone;
  const auto names_all = [this](std::span<const std::string> wanted) {
    return std::ranges::all_of(wanted, std::bind_front(&Audience::Names, this));
  };
  if (!caller.confined() && ownership_.owners().empty()) {
    // An admin may register one family for several teams, each revision with that team's tag.
    const bool is_for_any = shared_with_.empty() || shared_with_ == kEveryCluster;
    return is_for_any || names_all(clusters) ? Match::kOwn : Match::kFallback;
  }
  if (!std::ranges::all_of(clusters, std::bind_front(&Audience::Reaches, this)))
    return Match::kNone;
  const std::span<const std::string> wanted = clusters.empty() ? caller.clusters : clusters;
  if (wanted.empty() || !names_all(wanted)) return Match::kFallback;
  return caller.confined() ? Match::kOwn : Match::kTeams;
}

std::string SharingHint(const Caller& caller) {
  if (!caller.confined()) return "";
  return absl::StrCat(
      ". One that an admin or another team made must first be shared, with the tag ", kClustersTag,
      "=", caller.clusters.front());
}

}  // namespace berth
