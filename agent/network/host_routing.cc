#include "agent/network/host_routing.h"

#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/substitute.h"
#include "agent/host/json.h"
#include "agent/host/subprocess.h"
#include "base/ipv4.h"
#include "base/spawn.h"
#include "base/status.h"
#include "base/text.h"

namespace berth::agent {
namespace {

using Words = std::vector<std::string>;

constexpr uint32_t kGatewayOffset = 3;
constexpr int kMaxPrefixLength = 29;
// The metric is higher than usual, so that a route that the operator has set wins.
constexpr char kRouteMetric[] = "4096";

absl::StatusOr<std::string> Run(const std::string& program, Words words,
                                const std::stop_token& stop, std::string input = "") {
  const std::optional<std::string> path = FindProgram(program);
  if (!path) return absl::FailedPreconditionError(program + " is not installed");
  words.insert(words.begin(), *path);
  ASSIGN_OR_RETURN(CommandResult result,
                   RunCommand({.arguments = words, .input = std::move(input)}, stop));
  if (result.succeeded) return std::move(result.output);
  return absl::UnknownError(
      absl::StrCat(absl::StrJoin(words, " "), ": ", absl::StripAsciiWhitespace(result.errors)));
}

// Rules are appended, so that the operator's own come first.
absl::Status EnsureRule(const char* table, const char* chain, const Words& rule,
                        const std::stop_token& stop) {
  const auto run = [&](const char* verb) {
    Words words = {"-w", "-t", table, verb, chain, "-m", "comment", "--comment", "berth"};
    words.insert(words.end(), rule.begin(), rule.end());
    return Run("iptables", std::move(words), stop).status();
  };
  return run("-C").ok() ? absl::OkStatus() : run("-A");
}

bool MayBeUplink(const std::string& name) {
  return !name.empty() && name != "lo" && name != "docker0";
}

// Asks about the address before the gateway's, which is neither a task's nor the host's own.
std::string RoutedInterface(const Subnet& subnet, const std::stop_token& stop) {
  const std::string neighbour = FormatIpv4(ParseIpv4(subnet.gateway).value_or(0) - 1);
  for (const Json& route :
       ParseJson(Run("ip", {"-json", "route", "get", neighbour}, stop).value_or(""))) {
    if (std::string name = TextOf(Member(route, "dev")); MayBeUplink(name)) return name;
  }
  return "";
}

}  // namespace

absl::StatusOr<Subnet> SubnetOf(const v1::Interface& interface) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(interface.cidr(), '/');
  const std::optional<uint32_t> base = ParseIpv4(parts.first);
  const std::optional<uint32_t> address = ParseIpv4(interface.address());
  int length = 0;
  if (!base || !address || !absl::SimpleAtoi(parts.second, &length) || length < 1 ||
      length > kMaxPrefixLength || (*address & ~uint32_t{0} << (32 - length)) != *base) {
    return absl::InvalidArgumentError(absl::StrCat("the address ", Quote(interface.address()),
                                                   " is not in subnet ", Quote(interface.cidr())));
  }
  return Subnet{.cidr = absl::StrCat(parts.first, "/", length),
                .task_address = absl::StrCat(interface.address(), "/", length),
                .gateway = FormatIpv4(*base + kGatewayOffset)};
}

absl::StatusOr<Uplink> FindUplink(const std::string& wanted, const Subnet& subnet,
                                  const std::stop_token& stop) {
  const std::string name = wanted.empty() ? RoutedInterface(subnet, stop) : wanted;
  ASSIGN_OR_RETURN(const std::string links,
                   name.empty() ? Run("ip", {"-json", "-4", "address", "show", "up"}, stop)
                                : Run("ip", {"-json", "link", "show", "dev", name}, stop));
  for (const Json& link : ParseJson(links)) {
    const Uplink uplink{TextOf(Member(link, "ifname")), NumberOf(Member(link, "mtu"))};
    bool is_a_tasks = false;
    for (const Json& address : Member(link, "addr_info")) {
      is_a_tasks |=
          NumberOf(Member(address, "prefixlen")) == 32 && absl::StartsWith(uplink.name, "veth");
    }
    if (!name.empty() || (MayBeUplink(uplink.name) && !is_a_tasks)) return uplink;
  }
  return Uplink();
}

absl::Status AllowForwarding(const Subnet& subnet, bool host_local, const std::stop_token& stop) {
  const std::string& cidr = subnet.cidr;
  // Docker sets the host's policy to drop every forwarded packet that no rule accepts.
  Words inbound = {"-d", cidr, "-j", "ACCEPT"};
  if (host_local) {
    inbound.insert(inbound.begin(), {"-m", "conntrack", "--ctstate", "RELATED,ESTABLISHED"});
  }
  RETURN_IF_ERROR(EnsureRule("filter", "FORWARD", {"-s", cidr, "-j", "ACCEPT"}, stop));
  RETURN_IF_ERROR(EnsureRule("filter", "FORWARD", inbound, stop));
  return EnsureRule("nat", "POSTROUTING", {"-s", cidr, "!", "-d", cidr, "-j", "MASQUERADE"}, stop);
}

absl::Status AddProxyArp(const Subnet& subnet, const std::vector<std::string>& addresses,
                         const std::string& uplink, const std::stop_token& stop) {
  // The kernel would otherwise delay a proxy ARP reply by up to 0.8 s.
  std::string batch = absl::Substitute(
      "route replace $0 dev $1 metric $2\nntable change name arp_cache dev $1 proxy_delay 0\n",
      subnet.cidr, uplink, kRouteMetric);
  for (const std::string& address : addresses)
    absl::StrAppend(&batch, "neighbour replace proxy ", address, " dev ", uplink, "\n");
  return Run("ip", {"-batch", "-"}, stop, std::move(batch)).status();
}

absl::Status RemoveProxyArp(const std::string& address, const std::string& uplink,
                            const std::stop_token& stop) {
  ASSIGN_OR_RETURN(const std::string entry,
                   Run("ip", {"neighbour", "show", "proxy", address, "dev", uplink}, stop));
  if (entry.empty()) return absl::OkStatus();
  return Run("ip", {"neighbour", "delete", "proxy", address, "dev", uplink}, stop).status();
}

absl::Status ForgetConnections(const std::string& address, const std::stop_token& stop) {
  for (const char* end : {"--orig-src", "--reply-src"}) {
    absl::Status status = Run("conntrack", {"--delete", end, address}, stop).status();
    // It also fails if there was nothing to delete.
    if (!status.ok() && !absl::StrContains(status.message(), " 0 flow entries")) return status;
  }
  return absl::OkStatus();
}

absl::Status RemoveSubnets(const std::stop_token& stop) {
  if (!FindProgram("iptables")) return absl::OkStatus();
  for (const char* table : {"filter", "nat"}) {
    ASSIGN_OR_RETURN(const std::string rules, Run("iptables", {"-w", "-t", table, "-S"}, stop));
    for (absl::string_view rule : absl::StrSplit(rules, '\n')) {
      if (!absl::StrContains(rule, " --comment berth ") || !absl::ConsumePrefix(&rule, "-A "))
        continue;
      const Words words = absl::StrSplit(absl::StrCat("-w -t ", table, " -D ", rule), ' ');
      RETURN_IF_ERROR(Run("iptables", words, stop).status());
      const auto source = std::ranges::find(words, "-s");
      // A subnet that is local to the host has no route.
      if (source != words.end())
        Run("ip", {"route", "delete", source[1], "metric", kRouteMetric}, stop).IgnoreError();
    }
  }
  return absl::OkStatus();
}

}  // namespace berth::agent
