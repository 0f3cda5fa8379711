#include "server/modules/networking/rule_forms.h"

#include <arpa/inet.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "protocol/firewall_sets.h"
#include "server/modules/networking/group_lookup.h"
#include "server/modules/networking/interfaces.h"
#include "server/rpc/errors.h"
#include "server/rpc/tag_lists.h"

namespace berth::networking {
namespace {

using agent::v1::FirewallRule;

constexpr int kAllTraffic = -1;
constexpr int kLastPort = 65535;
constexpr int kLastByte = 255;
constexpr size_t kMaxEc2TextLength = 255;
constexpr size_t kMaxGroupKib = 512;
constexpr std::pair<absl::string_view, int> kProtocolNames[] = {
    {"tcp", IPPROTO_TCP}, {"udp", IPPROTO_UDP}, {"icmp", IPPROTO_ICMP}, {"icmpv6", IPPROTO_ICMPV6}};

std::string NameOfProtocol(int number) {
  for (const auto& [name, each] : kProtocolNames) {
    if (each == number) return std::string(name);
  }
  return absl::StrCat(number);
}

absl::StatusOr<int> ProtocolFrom(const std::string& field, const std::string& text) {
  const std::string lower = absl::AsciiStrToLower(text);
  for (const auto& [name, number] : kProtocolNames) {
    if (name == lower) return number;
  }
  int number = kAllTraffic;
  if (lower == "all" ||
      (absl::SimpleAtoi(text, &number) && number >= kAllTraffic && number <= kLastByte))
    return number;
  return InvalidParameter(field, Quote(text),
                          " is not valid; use tcp, udp, icmp, a protocol's number, or -1 for all");
}

absl::Status SetTraffic(const std::string& field, const ec2::RuleContent& content,
                        FirewallRule& rule) {
  ASSIGN_OR_RETURN(const int protocol, ProtocolFrom(field + ".IpProtocol", content.ip_protocol()));
  rule.set_protocol(protocol);
  rule.set_from_port(content.has_from_port() ? content.from_port() : -1);
  rule.set_to_port(content.has_to_port() ? content.to_port() : -1);
  if (protocol == IPPROTO_TCP || protocol == IPPROTO_UDP) {
    if (!content.has_from_port() || !content.has_to_port()) {
      return InvalidParameter(
          field, "tcp and udp need FromPort and ToPort; give 0 and 65535 for every port");
    }
    RETURN_IF_ERROR(CheckRange(field + ".FromPort", rule.from_port(), 0, kLastPort));
    return CheckRange(field + ".ToPort", rule.to_port(), rule.from_port(), kLastPort);
  }
  if (protocol == IPPROTO_ICMP || protocol == IPPROTO_ICMPV6) {
    RETURN_IF_ERROR(CheckRange(field + ".FromPort", rule.from_port(), -1, kLastByte));
    return CheckRange(field + ".ToPort", rule.to_port(), -1, rule.from_port() < 0 ? -1 : kLastByte);
  }
  // EC2 ignores these ports, and so opens every one to whoever meant to open a few.
  if (rule.from_port() > 0 || (rule.to_port() > 0 && rule.to_port() != kLastPort)) {
    return InvalidParameter(field, "protocol ", NameOfProtocol(protocol),
                            " allows every port; use tcp or udp, or leave the ports out");
  }
  rule.set_from_port(-1);
  rule.set_to_port(-1);
  return absl::OkStatus();
}

// As in EC2, bits beyond the prefix are dropped.
absl::StatusOr<std::string> RangeFrom(const std::string& field, const std::string& text) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(text, absl::MaxSplits('/', 1));
  const std::optional<Ipv4> address = ParseIpv4(parts.first);
  int length = 0;
  if (!address || !absl::SimpleAtoi(parts.second, &length) || length < 0 || length > 32) {
    return InvalidParameter(
        field, Quote(text),
        " is not an IPv4 range; give one such as 10.0.0.0/8, or 10.0.0.5/32 for one address");
  }
  return length == 0 ? "0.0.0.0/0" : Cidr::Around(*address, length).ToString();
}

absl::Status CheckIpv6Range(const std::string& field, const std::string& text) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(text, absl::MaxSplits('/', 1));
  in6_addr address{};
  int length = 0;
  if (inet_pton(AF_INET6, parts.first.c_str(), &address) == 1 && parts.second.size() <= 3 &&
      absl::SimpleAtoi(parts.second, &length) && length >= 0 && length <= 128) {
    return absl::OkStatus();
  }
  return InvalidParameter(field, Quote(text), " is not an IPv6 range; give one such as ::/0");
}

// To allow another team's tasks gives that team nothing unasked for, so its group's id is enough.
absl::StatusOr<std::string> PeerGroupFrom(const Call& call, const std::string& field,
                                          const std::string& reference) {
  const SecurityGroup* group = call.state.FindSecurityGroup(reference);
  if (group == nullptr) {
    ASSIGN_OR_RETURN(group, RequireGroup(call, field, reference));
  }
  if (group->id() != kClusterSet && group->id() != kHostsSet) return group->id();
  return InvalidParameter(field, "no rule can name a group whose id is ", Quote(group->id()),
                          "; make another group");
}

absl::Status SetPeer(const Call& call, const std::string& field, const ec2::RuleContent& content,
                     FirewallRule& rule) {
  const bool given[] = {!content.cidr_ipv4().empty(), !content.cidr_ipv6().empty(),
                        !content.prefix_list_id().empty(), !content.referenced_group_id().empty()};
  if (std::ranges::count(given, true) != 1)
    return InvalidParameter(field, "give either an address range or a security group");
  if (!content.cidr_ipv4().empty()) {
    ASSIGN_OR_RETURN(*rule.mutable_cidr(), RangeFrom(field, content.cidr_ipv4()));
  } else if (!content.cidr_ipv6().empty()) {
    RETURN_IF_ERROR(CheckIpv6Range(field, content.cidr_ipv6()));
    rule.set_ipv6_cidr(content.cidr_ipv6());
  } else if (!content.referenced_group_id().empty()) {
    ASSIGN_OR_RETURN(*rule.mutable_group(),
                     PeerGroupFrom(call, field, content.referenced_group_id()));
  } else if (content.prefix_list_id() == kNotOtherClusters && !rule.egress()) {
    rule.set_not_other_clusters(true);
  } else {
    return InvalidParameter(field, "Berth has no prefix list ", Quote(content.prefix_list_id()),
                            " for ", rule.egress() ? "outbound" : "inbound",
                            " rules; give its address ranges");
  }
  return absl::OkStatus();
}

std::vector<ec2::RuleContent> ContentsOf(const ec2::IpPermission& permission) {
  std::vector<ec2::RuleContent> contents;
  const auto add = [&](const auto& peer) -> ec2::RuleContent& {
    ec2::RuleContent& content = contents.emplace_back();
    content.set_ip_protocol(permission.ip_protocol());
    if (permission.has_from_port()) content.set_from_port(permission.from_port());
    if (permission.has_to_port()) content.set_to_port(permission.to_port());
    content.set_description(peer.description());
    return content;
  };
  for (const auto& range : permission.ip_ranges()) add(range).set_cidr_ipv4(range.cidr_ip());
  for (const auto& range : permission.ipv6_ranges()) add(range).set_cidr_ipv6(range.cidr_ipv6());
  for (const auto& list : permission.prefix_list_ids())
    add(list).set_prefix_list_id(list.prefix_list_id());
  for (const auto& group : permission.groups()) {
    add(group).set_referenced_group_id(group.group_id().empty() ? group.group_name()
                                                                : group.group_id());
  }
  if (contents.empty()) add(ec2::IpRange());
  return contents;
}

void AddPeer(const Call& call, const GroupRule& rule, ec2::IpPermission& out) {
  const FirewallRule& filter = rule.filter();
  const auto described = [&](auto* peer) {
    peer->set_description(rule.description());
    return peer;
  };
  if (filter.has_cidr()) described(out.add_ip_ranges())->set_cidr_ip(filter.cidr());
  if (filter.has_ipv6_cidr()) described(out.add_ipv6_ranges())->set_cidr_ipv6(filter.ipv6_cidr());
  if (filter.not_other_clusters())
    described(out.add_prefix_list_ids())->set_prefix_list_id(kNotOtherClusters);
  if (!filter.has_group()) return;
  ec2::UserIdGroupPair* pair = described(out.add_groups());
  pair->set_group_id(filter.group());
  pair->set_user_id(call.arns.account_id());
}

}  // namespace

absl::StatusOr<GroupRule> RuleFrom(const Call& call, const std::string& field,
                                   const ec2::RuleContent& content, bool egress) {
  GroupRule rule;
  RETURN_IF_ERROR(CheckEc2Text(field + ".Description", content.description()));
  rule.set_description(content.description());
  rule.mutable_filter()->set_egress(egress);
  RETURN_IF_ERROR(SetTraffic(field, content, *rule.mutable_filter()));
  RETURN_IF_ERROR(SetPeer(call, field, content, *rule.mutable_filter()));
  return rule;
}

absl::StatusOr<std::vector<GroupRule>> RulesFrom(const Call& call,
                                                 const Repeated<ec2::IpPermission>& permissions,
                                                 bool egress) {
  std::vector<GroupRule> rules;
  RETURN_IF_ERROR(
      CheckEach("IpPermissions", permissions,
                [&](const std::string& path, const ec2::IpPermission& permission) -> absl::Status {
                  for (const ec2::RuleContent& content : ContentsOf(permission)) {
                    RETURN_IF_ERROR(CheckCount("IpPermissions, as rules", std::ssize(rules) + 1, 1,
                                               kMaxRulesOfGroup));
                    ASSIGN_OR_RETURN(rules.emplace_back(), RuleFrom(call, path, content, egress));
                  }
                  return absl::OkStatus();
                }));
  return rules;
}

GroupRule DefaultEgressRule(Random& random) {
  GroupRule rule;
  rule.set_id(NewEc2Id("sgr", random));
  FirewallRule& filter = *rule.mutable_filter();
  filter.set_egress(true);
  filter.set_protocol(kAllTraffic);
  filter.set_from_port(-1);
  filter.set_to_port(-1);
  filter.set_cidr("0.0.0.0/0");
  return rule;
}

void ShowRule(const Call& call, const SecurityGroup& group, const GroupRule& rule,
              ec2::SecurityGroupRule& out) {
  const FirewallRule& filter = rule.filter();
  out.set_rule_id(rule.id());
  out.set_rule_arn(call.arns.OfService("ec2", "security-group-rule/" + rule.id()));
  out.set_group_id(group.id());
  out.set_group_owner_id(call.arns.account_id());
  out.set_is_egress(filter.egress());
  out.set_ip_protocol(NameOfProtocol(filter.protocol()));
  out.set_from_port(filter.from_port());
  out.set_to_port(filter.to_port());
  out.set_cidr_ipv4(filter.cidr());
  out.set_cidr_ipv6(filter.ipv6_cidr());
  if (filter.not_other_clusters()) out.set_prefix_list_id(kNotOtherClusters);
  if (filter.has_group()) {
    out.mutable_referenced_group_info()->set_group_id(filter.group());
    out.mutable_referenced_group_info()->set_user_id(call.arns.account_id());
  }
  out.set_description(rule.description());
  *out.mutable_tags() = TagsAs<ec2::Tag>(rule.tags());
}

void ShowPermissions(const Call& call, const SecurityGroup& group, ec2::SecurityGroup& out) {
  std::map<std::tuple<bool, int, int, int>, ec2::IpPermission*> by_traffic;
  for (const GroupRule& rule : group.rules()) {
    const FirewallRule& filter = rule.filter();
    ec2::IpPermission*& permission =
        by_traffic[{filter.egress(), filter.protocol(), filter.from_port(), filter.to_port()}];
    if (permission == nullptr) {
      permission = filter.egress() ? out.add_ip_permissions_egress() : out.add_ip_permissions();
      permission->set_ip_protocol(NameOfProtocol(filter.protocol()));
      if (absl::ascii_isalpha(permission->ip_protocol().front())) {
        permission->set_from_port(filter.from_port());
        permission->set_to_port(filter.to_port());
      }
    }
    AddPeer(call, rule, *permission);
  }
}

std::string DescribeRule(const GroupRule& rule) {
  const FirewallRule& filter = rule.filter();
  std::string words =
      filter.protocol() == kAllTraffic ? "all traffic" : NameOfProtocol(filter.protocol());
  if (filter.from_port() >= 0) absl::StrAppend(&words, " ", filter.from_port());
  if (filter.to_port() > filter.from_port()) absl::StrAppend(&words, "-", filter.to_port());
  return absl::StrCat(words, filter.egress() ? " to " : " from ", filter.cidr(), filter.ipv6_cidr(),
                      filter.group(), filter.not_other_clusters() ? kNotOtherClusters : "");
}

absl::Status CheckGroupSize(const SecurityGroup& group) {
  if (group.rules_size() <= kMaxRulesOfGroup && group.ByteSizeLong() <= kMaxGroupKib << 10)
    return absl::OkStatus();
  return EcsError(
      absl::StatusCode::kFailedPrecondition, "RulesPerSecurityGroupLimitExceeded",
      absl::StrCat("a security group holds at most ", WithCommas(kMaxRulesOfGroup), " rules and ",
                   kMaxGroupKib, " KiB; use wider ranges, or a second group"));
}

absl::Status CheckEc2Text(absl::string_view field, absl::string_view text) {
  if (text.size() <= kMaxEc2TextLength && std::ranges::all_of(text, absl::ascii_isprint))
    return absl::OkStatus();
  return InvalidParameter(field, Quote(text), " is not valid; use up to ", kMaxEc2TextLength,
                          " printable ASCII characters");
}

absl::StatusOr<Repeated<v1::Tag>> TagsFrom(const Repeated<ec2::TagSpecification>& specifications) {
  Repeated<v1::Tag> tags;
  for (const ec2::TagSpecification& specification : specifications) {
    RETURN_IF_ERROR(MergeTags("TagSpecifications", TagsAs(specification.tags()), tags));
  }
  return tags;
}

}  // namespace berth::networking
