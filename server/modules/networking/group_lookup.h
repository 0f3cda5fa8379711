#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "model/state.h"
#include "server/rpc/call.h"
#include "server/rpc/field_rules.h"

// Finds security groups for a caller. A confined key sees those in whose Audience it is.
namespace berth::networking {

bool CanSee(const Call& call, const SecurityGroup& group);

// `reference` is a group's id or its name. If several teams have the name, the one that owns
// `cluster` is meant.
absl::StatusOr<const SecurityGroup*> RequireGroup(const Call& call, absl::string_view field,
                                                  const std::string& reference,
                                                  absl::string_view cluster = "");
// The same for a group that the caller is about to change.
absl::StatusOr<const SecurityGroup*> RequireOwnGroup(const Call& call, absl::string_view field,
                                                     const std::string& reference);

// The same for the group that a request names by `groupId` or `groupName`.
template <typename Request>
absl::StatusOr<const SecurityGroup*> RequireOwnGroup(const Call& call, const Request& request) {
  const bool by_name = request.group_id().empty() && !request.group_name().empty();
  return RequireOwnGroup(call, by_name ? "GroupName" : "GroupId",
                         by_name ? request.group_name() : request.group_id());
}

// Puts the tasks of a launch in the groups, and keeps them off agents that would not enforce those.
absl::Status AddSecurityGroups(const Call& call, absl::string_view field,
                               const Repeated<std::string>& references, store::v1::Launch& launch);

// Whether any of these ids is a group's, and no such group allows all traffic in one direction.
bool Restricts(const State& state, const Repeated<std::string>& ids, bool egress);

// Returns the error with which EC2 answers a dry run that would have succeeded, or else OK.
absl::Status EndIfDryRun(bool dry_run);

}  // namespace berth::networking
