#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "berth/ec2/v1/ec2.pb.h"
#include "model/state.h"
#include "server/rpc/call.h"
#include "server/rpc/field_rules.h"

// Converts a security group's rules from and to the two forms that EC2 gives them: a permission,
// which has several peers, and a rule, which has one.
namespace berth::networking {

namespace ec2 = ::berth::ec2::v1;
using GroupRule = store::v1::SecurityGroupRule;

inline constexpr int kMaxRulesOfGroup = 2000;

// The prefix list that stands for every address but those of other clusters' tasks and hosts.
inline constexpr char kNotOtherClusters[] = "pl-not-other-clusters";

// The rules that these return have no id. Two that allow the same have equal filters.
absl::StatusOr<GroupRule> RuleFrom(const Call& call, const std::string& field,
                                   const ec2::RuleContent& content, bool egress);
absl::StatusOr<std::vector<GroupRule>> RulesFrom(const Call& call,
                                                 const Repeated<ec2::IpPermission>& permissions,
                                                 bool egress);

// The rule of a new group, which allows all outbound traffic.
GroupRule DefaultEgressRule(Random& random);

void ShowRule(const Call& call, const SecurityGroup& group, const GroupRule& rule,
              ec2::SecurityGroupRule& out);
void ShowPermissions(const Call& call, const SecurityGroup& group, ec2::SecurityGroup& out);

// Returns words such as "tcp 5432 from sg-0123".
std::string DescribeRule(const GroupRule& rule);

absl::Status CheckGroupSize(const SecurityGroup& group);

// Checks the name or the description of a group or a rule: up to 255 printable ASCII characters.
absl::Status CheckEc2Text(absl::string_view field, absl::string_view text);

// Returns the tags of all the specifications.
absl::StatusOr<Repeated<v1::Tag>> TagsFrom(const Repeated<ec2::TagSpecification>& specifications);

}  // namespace berth::networking
