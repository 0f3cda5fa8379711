#include "agent/network/host_firewall.h"

#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "agent/host/subprocess.h"
#include "base/crypto.h"
#include "base/files.h"
#include "base/log.h"
#include "base/spawn.h"
#include "base/status.h"
#include "base/text.h"
#include "base/waiting.h"

namespace berth::agent {
namespace {

constexpr char kTablePrefix[] = "berth_agent_";
constexpr size_t kTableDigits = 12;
constexpr size_t kMaxNftErrorBytes = 300;

absl::StatusOr<std::string> Nft(std::string script, const std::stop_token& stop) {
  const std::optional<std::string> program = FindProgram("nft");
  if (!program) return absl::FailedPreconditionError("nft is missing; install nftables");
  ASSIGN_OR_RETURN(
      CommandResult result,
      RunCommand({.arguments = {*program, "-f", "-"}, .input = std::move(script)}, stop));
  if (result.succeeded) return std::move(result.output);
  const std::string first_line = result.errors.substr(0, result.errors.find('\n'));
  return absl::UnknownError("nft: " + Excerpt(first_line, kMaxNftErrorBytes));
}

// Docker gives containers the servers of the second file if the first names only a local resolver.
std::vector<Ipv4> NameServers(std::vector<std::string> addresses) {
  for (const char* file : {"/etc/resolv.conf", "/run/systemd/resolve/resolv.conf"}) {
    const std::string text = ReadFile(file).value_or("");
    for (absl::string_view line : absl::StrSplit(text, '\n')) {
      if (absl::ConsumePrefix(&line, "nameserver"))
        addresses.emplace_back(absl::StripAsciiWhitespace(line));
    }
  }
  std::set<Ipv4> servers;
  for (const std::string& text : addresses) {
    if (const std::optional<Ipv4> address = ParseIpv4(text)) servers.insert(*address);
  }
  return {servers.begin(), servers.end()};
}

}  // namespace

FirewallSettings FirewallSettingsFor(const HostOptions& options, std::string metadata_endpoint) {
  std::error_code ignored;
  const std::string folder = std::filesystem::canonical(options.state_dir, ignored);
  return {.table = kTablePrefix + Sha256Hex(folder).substr(0, kTableDigits),
          .name_servers = NameServers(options.network.dns_servers),
          .metadata_endpoint = std::move(metadata_endpoint),
          .blocks_cloud_metadata = !options.allow_instance_metadata};
}

absl::Status RunFirewallScript(const std::string& table, FirewallRuleset::Script script,
                               const std::stop_token& stop) {
  if (!script.new_tasks.empty()) {
    ASSIGN_OR_RETURN(const std::string tables, Nft("list tables ip\n", stop));
    for (absl::string_view name : absl::StrSplit(tables, '\n')) {
      if (absl::ConsumePrefix(&name, "table ip ") && absl::StartsWith(name, kTablePrefix) &&
          name != table) {
        script.text += ClaimScript(std::string(name), script.new_tasks);
      }
    }
  }
  return Nft(std::move(script.text), stop).status();
}

absl::Status GuardCloudMetadata(const std::string& bridge, const std::stop_token& stop) {
  return Nft(MetadataGuardScript(bridge), stop).status();
}

void KeepGuardingCloudMetadata(const std::string& bridge, const std::stop_token& stop) {
  while (Sleep(Firewall::kCheckInterval, stop)) {
    const std::string bridges = Nft("list set inet berth_guard bridges\n", stop).value_or("");
    if (absl::StrContains(bridges, absl::StrCat("\"", bridge, "\"")) || stop.stop_requested())
      continue;
    const absl::Status guarded = GuardCloudMetadata(bridge, stop);
    Log(LogLevel::kWarning, "the rule that keeps containers from the cloud's metadata had gone",
        {{"result", guarded.ok() ? "written again" : guarded.message()}});
  }
}

std::string FindForeignForwardFilter(const std::stop_token& stop) {
  std::string table;
  for (absl::string_view line : absl::StrSplit(Nft("list chains\n", stop).value_or(""), '\n')) {
    if (absl::ConsumePrefix(&line, "table ")) table = std::string(absl::StripSuffix(line, " {"));
    // firewalld's policy is to accept, and its last rule rejects.
    const bool drops = absl::StrContains(line, "policy drop") || table == "inet firewalld";
    if (absl::StrContains(line, "hook forward") && drops && table != "ip filter" &&
        !absl::StartsWith(table, "ip6"))
      return table;
  }
  return "";
}

absl::Status RemoveFirewall(const std::string& table, bool is_last_agent,
                            const std::stop_token& stop) {
  if (!FindProgram("nft")) return absl::OkStatus();
  const auto removal = [](const std::string& name) {
    return absl::StrCat("add table ", name, "\ndelete table ", name, "\n");
  };
  return Nft(removal("ip " + table) + (is_last_agent ? removal("inet berth_guard") : ""), stop)
      .status();
}

bool RunsOnEc2() {
  return absl::StartsWith(ReadFile("/sys/class/dmi/id/sys_vendor").value_or(""), "Amazon EC2") ||
         absl::StartsWith(ReadFile("/sys/hypervisor/uuid").value_or(""), "ec2");
}

}  // namespace berth::agent
