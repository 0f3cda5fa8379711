// `berth security-group`.

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/ipv4.h"
#include "berth/ec2/v1/ec2.pb.h"
#include "cli/client/api_client.h"
#include "cli/commands/commands.h"
#include "cli/flags/common_flags.h"
#include "cli/output/format.h"
#include "cli/output/terminal.h"
#include "server/modules/networking/rule_forms.h"
#include "server/rpc/tag_lists.h"

namespace berth::cli {
namespace {

namespace ec2 = ::berth::ec2::v1;

CommandResult CreateSecurityGroup(const Arguments& arguments) {
  ec2::CreateSecurityGroupRequest request;
  request.set_group_name(arguments.Text("NAME"));
  request.set_group_description(arguments.Text("--description"));
  Repeated<v1::Tag> tags;
  AddTags(arguments, "--tag", tags);
  *request.add_tag_specifications()->mutable_tags() = TagsAs<ec2::Tag>(tags);
  ASSIGN_OR_RETURN(const auto response,
                   ApiClient(arguments).Call<ec2::CreateSecurityGroupResponse>(request));
  if (PrintIfJson(arguments, response)) return kSuccess;
  PrintLine(response.group_id());
  PrintNote(
      "It allows all outbound traffic, and nothing inbound until you use `berth security-group "
      "allow`.");
  return kSuccess;
}

int CountRules(const Repeated<ec2::IpPermission>& permissions) {
  int count = 0;
  for (const ec2::IpPermission& each : permissions) {
    count += each.ip_ranges_size() + each.ipv6_ranges_size() + each.prefix_list_ids_size() +
             each.groups_size();
  }
  return count;
}

CommandResult ListSecurityGroups(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const auto all,
                   ApiClient(arguments).AllPages<ec2::DescribeSecurityGroupsResponse>(
                       ec2::DescribeSecurityGroupsRequest()));
  if (PrintIfJson(arguments, all)) return kSuccess;
  Table table({"ID", "NAME", "OWNERS", "INBOUND", "OUTBOUND", "DESCRIPTION"});
  for (const ec2::SecurityGroup& group : all.security_groups()) {
    table.Add({group.group_id(), group.group_name(), absl::StrJoin(group.owners(), ", "),
               absl::StrCat(CountRules(group.ip_permissions())),
               absl::StrCat(CountRules(group.ip_permissions_egress())), group.group_description()});
  }
  Print(table.Render());
  return kSuccess;
}

void AddRuleRows(const char* direction, const Repeated<ec2::IpPermission>& permissions,
                 Table& table) {
  for (const ec2::IpPermission& each : permissions) {
    std::string ports =
        !each.has_from_port() || each.from_port() < 0 ? "all" : absl::StrCat(each.from_port());
    if (each.to_port() > each.from_port()) absl::StrAppend(&ports, "-", each.to_port());
    const auto add = [&](const auto& peer, const std::string& name) {
      table.Add({direction, each.ip_protocol() == "-1" ? "all" : each.ip_protocol(), ports, name,
                 peer.description()});
    };
    for (const auto& range : each.ip_ranges()) add(range, range.cidr_ip());
    for (const auto& range : each.ipv6_ranges()) add(range, range.cidr_ipv6());
    for (const auto& list : each.prefix_list_ids()) add(list, list.prefix_list_id());
    for (const auto& group : each.groups()) add(group, group.group_id());
  }
}

CommandResult ShowSecurityGroup(const Arguments& arguments) {
  ec2::DescribeSecurityGroupsRequest request;
  request.add_group_ids(arguments.Text("GROUP"));
  ASSIGN_OR_RETURN(const auto response,
                   ApiClient(arguments).Call<ec2::DescribeSecurityGroupsResponse>(request));
  if (PrintIfJson(arguments, response)) return kSuccess;
  for (const ec2::SecurityGroup& group : response.security_groups()) {
    Table fields;
    fields.AddField("Group", group.group_name());
    fields.AddField("Id", group.group_id());
    fields.AddField("Description", group.group_description());
    fields.AddField("Owners", absl::StrJoin(group.owners(), ", "));
    fields.AddField("Tags", FormatTags(TagsAs(group.tags())));
    Table table({"DIRECTION", "PROTOCOL", "PORTS", "PEER", "DESCRIPTION"});
    AddRuleRows("inbound", group.ip_permissions(), table);
    AddRuleRows("outbound", group.ip_permissions_egress(), table);
    Print(fields.Render() + "\n" + table.Render());
  }
  return kSuccess;
}

absl::Status SetTrafficFrom(const Arguments& arguments, ec2::IpPermission& permission) {
  const std::string ports = arguments.Text("--port");
  const std::string protocol = arguments.Has("--protocol")
                                   ? absl::AsciiStrToLower(arguments.Text("--protocol"))
                               : ports.empty() ? "all"
                                               : "tcp";
  permission.set_ip_protocol(protocol);
  const bool has_ports =
      protocol == "tcp" || protocol == "udp" || protocol == "6" || protocol == "17";
  if (!arguments.Has("--port") && !has_ports) return absl::OkStatus();
  const std::pair<std::string, std::string> ends =
      absl::StrSplit(arguments.Has("--port") ? ports : "0-65535", absl::MaxSplits('-', 1));
  int32_t first = 0;
  int32_t last = 0;
  if (!has_ports || !absl::SimpleAtoi(ends.first, &first) ||
      !absl::SimpleAtoi(
          absl::StrContains(ports, '-') || !ends.second.empty() ? ends.second : ends.first,
          &last)) {
    return absl::InvalidArgumentError(
        absl::StrCat("--port: ", Quote(ports),
                     " is not valid; with tcp or udp, give a port or a range such as 8000-8080"));
  }
  permission.set_from_port(first);
  permission.set_to_port(last);
  return absl::OkStatus();
}

void AddPeerTo(const std::string& peer, const std::string& description,
               ec2::IpPermission& permission) {
  const auto described = [&](auto* added) {
    added->set_description(description);
    return added;
  };
  if (peer == networking::kNotOtherClusters)
    return described(permission.add_prefix_list_ids())->set_prefix_list_id(peer);
  if (!LooksLikeAddress(peer)) return described(permission.add_groups())->set_group_id(peer);
  const bool is_range = absl::StrContains(peer, '/');
  if (absl::StrContains(peer, ':'))
    return described(permission.add_ipv6_ranges())->set_cidr_ipv6(is_range ? peer : peer + "/128");
  described(permission.add_ip_ranges())->set_cidr_ip(is_range ? peer : peer + "/32");
}

template <typename Request, typename Response>
CommandResult ChangeRules(const Arguments& arguments, const char* peer_flag, const char* done,
                          const std::string& description = "") {
  Request request;
  request.set_group_id(arguments.Text("GROUP"));
  ec2::IpPermission& permission = *request.add_ip_permissions();
  RETURN_IF_ERROR(SetTrafficFrom(arguments, permission));
  const std::vector<std::string>& peers = arguments.List(peer_flag);
  if (peers.empty())
    return absl::InvalidArgumentError(
        "give --from for inbound traffic, or --to for outbound traffic");
  for (const std::string& peer : peers) AddPeerTo(peer, description, permission);
  ASSIGN_OR_RETURN(const auto response, ApiClient(arguments).Call<Response>(request));
  if (!PrintIfJson(arguments, response))
    PrintLine(done, " ", Counted(std::ssize(peers), "rule"), ".");
  return kSuccess;
}

CommandResult AllowTraffic(const Arguments& arguments) {
  const std::string description = arguments.Text("--description");
  return arguments.Has("--to") ? ChangeRules<ec2::AuthorizeSecurityGroupEgressRequest,
                                             ec2::AuthorizeSecurityGroupEgressResponse>(
                                     arguments, "--to", "Added", description)
                               : ChangeRules<ec2::AuthorizeSecurityGroupIngressRequest,
                                             ec2::AuthorizeSecurityGroupIngressResponse>(
                                     arguments, "--from", "Added", description);
}

CommandResult RevokeTraffic(const Arguments& arguments) {
  return arguments.Has("--to")
             ? ChangeRules<ec2::RevokeSecurityGroupEgressRequest,
                           ec2::RevokeSecurityGroupEgressResponse>(arguments, "--to", "Removed")
             : ChangeRules<ec2::RevokeSecurityGroupIngressRequest,
                           ec2::RevokeSecurityGroupIngressResponse>(arguments, "--from", "Removed");
}

CommandResult DeleteSecurityGroup(const Arguments& arguments) {
  ec2::DeleteSecurityGroupRequest request;
  request.set_group_id(arguments.Text("GROUP"));
  ASSIGN_OR_RETURN(const auto response,
                   ApiClient(arguments).Call<ec2::DeleteSecurityGroupResponse>(request));
  if (!PrintIfJson(arguments, response))
    PrintLine("Deleted security group ", response.group_id(), ".");
  return kSuccess;
}

std::vector<Parameter> RuleParameters(const Parameter& group) {
  return {group,
          {.name = "--from",
           .value = "PEER",
           .help = "Inbound traffic from a group, an address or a range",
           .repeated = true,
           .excludes = {"--to"}},
          {.name = "--to",
           .value = "PEER",
           .help = "Outbound traffic to a group, an address or a range",
           .repeated = true},
          {.name = "--port",
           .value = "PORTS",
           .help = "A port, or a range such as 8000-8080; by default all"},
          {.name = "--protocol",
           .value = "NAME",
           .help = "tcp, udp, icmp, a number or all; by default tcp with --port, and else all"}};
}

}  // namespace

Command SecurityGroupCommands() {
  const Parameter group{.name = "GROUP", .help = "The group's name or id", .required = true};
  const Parameter description{.name = "--description", .value = "TEXT", .help = "What it is for"};
  std::vector<Parameter> allow = RuleParameters(group);
  allow.push_back(description);
  return {.name = "security-group",
          .summary = "Decide what tasks in awsvpc mode can reach, and what can reach them",
          .subcommands = {
              {.name = "create",
               .summary = "Create a group that allows only outbound traffic, and print its id",
               .details = "A name that begins with sg- is also the id, so files that name a group "
                          "of AWS's need no edit.",
               .parameters =
                   ClientParameters({{.name = "NAME", .help = "The group's name", .required = true},
                                     description,
                                     TagFlag("group")}),
               .examples = {"berth security-group create db",
                            "berth security-group create sg-0123abcd"},
               .run = CreateSecurityGroup},
              {.name = "list",
               .summary = "List security groups",
               .parameters = ClientParameters(),
               .examples = {"berth security-group list"},
               .run = ListSecurityGroups},
              {.name = "describe",
               .summary = "Show a group and its rules",
               .parameters = ClientParameters({group}),
               .examples = {"berth security-group describe db"},
               .run = ShowSecurityGroup},
              {.name = "allow",
               .summary = "Add a rule, which also applies to running tasks",
               .parameters = ClientParameters(allow),
               .examples = {"berth security-group allow db --from web --port 5432",
                            "berth security-group allow web --from 10.0.0.0/8 --port 8080"},
               .run = AllowTraffic},
              {.name = "revoke",
               .summary = "Remove a rule; connections that are open stay open",
               .parameters = ClientParameters(RuleParameters(group)),
               .examples = {"berth security-group revoke db --to 0.0.0.0/0"},
               .run = RevokeTraffic},
              {.name = "delete",
               .summary = "Delete a group that no task, service or rule uses",
               .parameters = ClientParameters({group}),
               .examples = {"berth security-group delete db"},
               .run = DeleteSecurityGroup}}};
}

}  // namespace berth::cli
