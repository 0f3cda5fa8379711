// EC2's calls that describe the VPC, its subnets and the tasks' interfaces. They only read, since
// subnets come from the server's config and interfaces from placement.

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "base/text.h"
#include "server/engine/registry.h"
#include "server/lookup/lookup.h"
#include "server/modules/networking/filters.h"
#include "server/modules/networking/group_lookup.h"
#include "server/modules/networking/interfaces.h"
#include "server/modules/networking/memberships.h"
#include "server/modules/networking/module.h"
#include "server/rpc/errors.h"

namespace berth::networking {
namespace {

constexpr char kAvailable[] = "available";

absl::Status CheckVpc(const std::string& id) {
  if (id == kVpcId) return absl::OkStatus();
  return EcsError(
      absl::StatusCode::kNotFound, "InvalidVpcID.NotFound",
      absl::StrCat("VpcId: there is no VPC ", Quote(id), "; Berth's only one is ", kVpcId));
}

// With no subnet declared, any id means the network that is local to each host.
std::vector<Subnet> SubnetsFor(const State& state, const Repeated<std::string>& ids) {
  if (!state.subnets().all().empty()) return {};
  std::vector<Subnet> local;
  for (const std::string& id : ids) local.push_back({id, "", AddressPool(kHostLocalRange)});
  if (ids.empty()) local.push_back({"subnet-local", "", AddressPool(kHostLocalRange)});
  return local;
}

absl::Status DescribeVpcs(Call& call, const ec2::DescribeVpcsRequest& request,
                          ec2::DescribeVpcsResponse& response) {
  RETURN_IF_ERROR(CheckFilters(request.filters(),
                               {"vpc-id", "cidr", "state", "owner-id", "is-default", "isDefault"}));
  for (const std::string& id : request.vpc_ids()) RETURN_IF_ERROR(CheckVpc(id));
  RETURN_IF_ERROR(EndIfDryRun(request.dry_run()));
  std::vector<std::string> ranges;
  for (const Subnet& subnet : call.state.subnets().all())
    ranges.push_back(subnet.addresses.range().ToString());
  if (ranges.empty()) ranges.push_back(kHostLocalRange.ToString());
  const FilterFacts facts{{"vpc-id", kVpcId},     {"cidr", ranges.front()},
                          {"state", kAvailable},  {"owner-id", call.arns.account_id()},
                          {"is-default", "true"}, {"isDefault", "true"}};
  if (!PassesFilters(request.filters(), facts)) return absl::OkStatus();
  ec2::Vpc& vpc = *response.add_vpcs();
  vpc.set_vpc_id(kVpcId);
  vpc.set_owner_id(call.arns.account_id());
  vpc.set_state(kAvailable);
  vpc.set_cidr_block(ranges.front());
  vpc.set_is_default(true);
  vpc.set_instance_tenancy("default");
  for (const std::string& range : ranges) {
    ec2::CidrBlockAssociation& block = *vpc.add_cidr_blocks();
    block.set_association_id(absl::StrCat("vpc-cidr-assoc-", vpc.cidr_blocks_size()));
    block.set_cidr_block(range);
    block.mutable_cidr_block_state()->set_state("associated");
  }
  return absl::OkStatus();
}

// The VPC has no resolver of Amazon's, and no metrics of its own.
absl::Status DescribeVpcAttribute(Call& /*call*/, const ec2::DescribeVpcAttributeRequest& request,
                                  ec2::DescribeVpcAttributeResponse& response) {
  RETURN_IF_ERROR(CheckVpc(request.vpc_id()));
  response.set_vpc_id(kVpcId);
  if (request.attribute() == "enableDnsSupport") response.mutable_enable_dns_support();
  if (request.attribute() == "enableDnsHostnames") response.mutable_enable_dns_hostnames();
  if (request.attribute() == "enableNetworkAddressUsageMetrics")
    response.mutable_enable_network_address_usage_metrics();
  return EndIfDryRun(request.dry_run());
}

void ShowSubnet(const Call& call, const Subnet& subnet, ec2::Subnet& out) {
  out.set_subnet_id(subnet.id);
  out.set_subnet_arn(call.arns.OfService("ec2", "subnet/" + subnet.id));
  out.set_vpc_id(kVpcId);
  out.set_owner_id(call.arns.account_id());
  out.set_state(kAvailable);
  out.set_cidr_block(subnet.addresses.range().ToString());
  out.set_availability_zone(subnet.zone);
  out.set_available_ip_address_count(static_cast<int32_t>(subnet.addresses.free()));
}

absl::Status DescribeSubnets(Call& call, const ec2::DescribeSubnetsRequest& request,
                             ec2::DescribeSubnetsResponse& response) {
  RETURN_IF_ERROR(
      CheckFilters(request.filters(), {"subnet-id", "vpc-id", "availability-zone",
                                       "availabilityZone", "cidr-block", "cidrBlock", "state"}));
  const Repeated<std::string>& ids = request.subnet_ids();
  RETURN_IF_ERROR(CheckCount("SubnetIds", ids.size(), 0, kMaxNamesPerCall));
  ASSIGN_OR_RETURN(Page page, Ec2Page("subnets", request));
  const std::vector<Subnet> local = SubnetsFor(call.state, ids);
  std::map<std::string, const Subnet*> subnets;
  for (const Subnet& subnet : local.empty() ? call.state.subnets().all() : local) {
    if (ids.empty() || std::ranges::count(ids, subnet.id) > 0) subnets[subnet.id] = &subnet;
  }
  for (const std::string& id : ids) {
    if (subnets.contains(id)) continue;
    return EcsError(absl::StatusCode::kNotFound, "InvalidSubnetID.NotFound",
                    absl::StrCat("SubnetIds: the server's config has no subnet ", Quote(id),
                                 "; add it to `subnets` there"));
  }
  RETURN_IF_ERROR(EndIfDryRun(request.dry_run()));
  for (auto entry = subnets.upper_bound(page.after()); entry != subnets.end(); ++entry) {
    const Subnet& subnet = *entry->second;
    const std::string range = subnet.addresses.range().ToString();
    const bool matches = PassesFilters(request.filters(), {{"subnet-id", subnet.id},
                                                           {"vpc-id", kVpcId},
                                                           {"state", kAvailable},
                                                           {"availability-zone", subnet.zone},
                                                           {"availabilityZone", subnet.zone},
                                                           {"cidr-block", range},
                                                           {"cidrBlock", range}});
    if (!page.Admit(subnet.id, matches)) break;
    if (matches) ShowSubnet(call, subnet, *response.add_subnets());
  }
  response.set_next_token(page.NextToken());
  return absl::OkStatus();
}

ec2::NetworkInterface InterfaceOf(const Call& call, const Task& task) {
  const Interface& interface = *task.placement->interface;
  ec2::NetworkInterface out;
  out.set_network_interface_id(InterfaceIdOf(task.id));
  out.set_description(call.arns.Of("task", task.cluster(), task.id.ToString()));
  out.set_subnet_id(interface.subnet_id);
  out.set_vpc_id(kVpcId);
  out.set_owner_id(call.arns.account_id());
  out.set_availability_zone(task.placement->host->zone);
  out.set_status("in-use");
  out.set_interface_type("interface");
  out.set_mac_address(interface.MacAddress());
  out.set_private_ip_address(FormatIpv4(interface.address));
  out.add_private_ip_addresses()->set_private_ip_address(out.private_ip_address());
  out.mutable_private_ip_addresses(0)->set_primary(true);
  out.set_requester_managed(true);
  for (const std::string& id : task.task_template->record.security_groups()) {
    ec2::GroupIdentifier& shown = *out.add_groups();
    shown.set_group_id(id);
    const SecurityGroup* group = call.state.FindSecurityGroup(id);
    if (group != nullptr && CanSee(call, *group)) shown.set_group_name(group->name());
  }
  return out;
}

FilterFacts FactsOfInterface(const ec2::NetworkInterface& interface) {
  FilterFacts facts{{"network-interface-id", interface.network_interface_id()},
                    {"description", interface.description()},
                    {"subnet-id", interface.subnet_id()},
                    {"vpc-id", kVpcId},
                    {"availability-zone", interface.availability_zone()},
                    {"status", interface.status()},
                    {"private-ip-address", interface.private_ip_address()},
                    {"addresses.private-ip-address", interface.private_ip_address()}};
  for (const ec2::GroupIdentifier& group : interface.groups()) {
    facts.emplace_back("group-id", group.group_id());
    facts.emplace_back("group-name", group.group_name());
  }
  return facts;
}

absl::Status DescribeNetworkInterfaces(const Memberships& memberships, Call& call,
                                       const ec2::DescribeNetworkInterfacesRequest& request,
                                       ec2::DescribeNetworkInterfacesResponse& response) {
  RETURN_IF_ERROR(CheckFilters(
      request.filters(),
      {"network-interface-id", "description", "subnet-id", "vpc-id", "availability-zone", "status",
       "private-ip-address", "addresses.private-ip-address", "group-id", "group-name"}));
  RETURN_IF_ERROR(
      CheckCount("NetworkInterfaceIds", request.network_interface_ids_size(), 0, kMaxNamesPerCall));
  ASSIGN_OR_RETURN(Page page, Ec2Page("network-interfaces", request));
  const Memberships::Interfaces& all = memberships.interfaces();
  Memberships::Interfaces wanted;
  for (const std::string& id : request.network_interface_ids()) {
    const auto found = all.find(id);
    if (found == all.end() || !call.caller->CanAccess(found->second.tasks->record.cluster())) {
      return EcsError(
          absl::StatusCode::kNotFound, "InvalidNetworkInterfaceID.NotFound",
          absl::StrCat("NetworkInterfaceIds: no live task has the interface ", Quote(id)));
    }
    wanted.insert(*found);
  }
  RETURN_IF_ERROR(EndIfDryRun(request.dry_run()));
  const Memberships::Interfaces& listed = wanted.empty() ? all : wanted;
  for (auto entry = listed.upper_bound(page.after()); entry != listed.end(); ++entry) {
    const Task& task = *call.state.FindTask(entry->second.task);
    if (!call.caller->CanAccess(task.cluster())) continue;
    ec2::NetworkInterface shown = InterfaceOf(call, task);
    const bool matches =
        request.filters().empty() || PassesFilters(request.filters(), FactsOfInterface(shown));
    if (!page.Admit(entry->first, matches)) break;
    if (matches) *response.add_network_interfaces() = std::move(shown);
  }
  response.set_next_token(page.NextToken());
  return absl::OkStatus();
}

}  // namespace

void RegisterNetworkCalls(Registry& registry) {
  registry.AddMethod<DescribeVpcs>(rules::kView);
  registry.AddMethod<DescribeVpcAttribute>(rules::kView);
  registry.AddMethod<DescribeSubnets>(rules::kView);
  registry.AddMethod<DescribeNetworkInterfaces>(rules::kView);
}

}  // namespace berth::networking
