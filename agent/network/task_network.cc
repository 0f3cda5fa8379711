#include "agent/network/task_network.h"

#include <unistd.h>

#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "agent/host/json.h"
#include "agent/host/subprocess.h"
#include "agent/network/host_routing.h"
#include "base/files.h"
#include "base/ipv4.h"
#include "base/log.h"
#include "base/spawn.h"
#include "base/status.h"
#include "base/text.h"
#include "base/text_file.h"
#include "base/waiting.h"

// A task's record is a JSON object. "plugins" has the configuration that each plugin was given, and
// "result" has the last plugin's answer. "tracked" is the address whose connections end with the
// task. "address" and "uplink" are set if the host answers ARP for the task.
namespace berth::agent {
namespace {

constexpr absl::Duration kRepairInterval = absl::Seconds(3);
constexpr const char* kBuiltInPlugins[] = {"ptp", "static", "tuning"};

Json BuiltInList(const Subnet& subnet, const Uplink& uplink) {
  Json ipam = {{"type", "static"}};
  ipam["addresses"].push_back({{"address", subnet.task_address}, {"gateway", subnet.gateway}});
  ipam["routes"].push_back({{"dst", "0.0.0.0/0"}});
  Json list = {{"cniVersion", "0.4.0"}, {"name", "berth"}};
  list["plugins"].push_back({{"type", "ptp"}, {"mtu", uplink.mtu}, {"ipam", ipam}});
  Json tuning = {{"type", "tuning"}, {"capabilities", {{"mac", true}}}};
  // Over a link-local IPv6 address, a task could reach its host whatever its security groups say.
  if (access("/proc/sys/net/ipv6", F_OK) == 0)
    tuning["sysctl"]["net.ipv6.conf.eth0.disable_ipv6"] = "1";
  list["plugins"].push_back(tuning);
  return list;
}

// Derives each plugin's configuration from a list, as the CNI specification describes.
absl::StatusOr<Json> PluginsOf(const Json& list, const Subnet& subnet, const std::string& mac) {
  Json plugins = Member(list, "plugins");
  const auto is_plugin = [](const Json& plugin) { return Member(plugin, "type").is_string(); };
  if (!plugins.is_array() || plugins.empty() ||
      !std::all_of(plugins.begin(), plugins.end(), is_plugin)) {
    return absl::InvalidArgumentError(
        "the CNI configuration is not JSON with a list of \"plugins\" that each have a \"type\"");
  }
  for (Json& plugin : plugins) {
    plugin["cniVersion"] = Member(list, "cniVersion");
    plugin["name"] = Member(list, "name");
    Json granted = Json::object();
    const Json& capabilities = Member(plugin, "capabilities");
    if (IsTrue(Member(capabilities, "ips"))) granted["ips"].push_back(subnet.task_address);
    if (IsTrue(Member(capabilities, "mac")) && !mac.empty()) granted["mac"] = mac;
    plugin["runtimeConfig"] = granted;
  }
  return plugins;
}

struct Invocation {
  const std::vector<std::string>& plugin_dirs;
  const std::string& task_id;
  int pid = 0;
  const std::stop_token& stop;
};

absl::StatusOr<std::string> FindPlugin(const std::string& type,
                                       const std::vector<std::string>& folders) {
  if (std::optional<std::string> program = FindProgram(type, folders)) return *std::move(program);
  return absl::FailedPreconditionError(
      absl::StrCat("there is no CNI plugin ", Quote(type), " in ", absl::StrJoin(folders, " or ")));
}

absl::Status CheckList(const std::filesystem::path& file, const std::vector<std::string>& folders) {
  ASSIGN_OR_RETURN(const std::string text, ReadTextFile(file));
  ASSIGN_OR_RETURN(const Json plugins, PluginsOf(ParseJson(text), Subnet(), ""));
  for (const Json& plugin : plugins) {
    RETURN_IF_ERROR(FindPlugin(TextOf(Member(plugin, "type")), folders).status());
  }
  return absl::OkStatus();
}

absl::StatusOr<Json> Invoke(const Invocation& call, const char* verb, Json plugin,
                            const Json& previous) {
  const std::string type = TextOf(Member(plugin, "type"));
  ASSIGN_OR_RETURN(const std::string program, FindPlugin(type, call.plugin_dirs));
  if (!previous.is_null()) plugin["prevResult"] = previous;
  const std::string name_space = call.pid == 0 ? "" : absl::StrCat("/proc/", call.pid, "/ns/net");
  const Command command{
      .arguments = {program},
      .environment = {absl::StrCat("CNI_COMMAND=", verb), "CNI_CONTAINERID=" + call.task_id,
                      "CNI_NETNS=" + name_space, "CNI_IFNAME=eth0",
                      "CNI_PATH=" + absl::StrJoin(call.plugin_dirs, ":")},
      .input = ToText(plugin)};
  ASSIGN_OR_RETURN(const CommandResult result, RunCommand(command, call.stop));
  Json answer = ParseJson(result.output);
  if (result.succeeded) return answer;
  const std::string words = absl::StrCat(TextOf(Member(answer, "msg")), " ",
                                         TextOf(Member(answer, "details")), " ", result.errors);
  return absl::UnknownError(
      absl::StrCat("CNI plugin ", Quote(type), ": ", absl::StripAsciiWhitespace(words)));
}

absl::Status CheckAddress(const Json& result, const std::string& address) {
  for (const Json& entry : Member(result, "ips")) {
    if (absl::StartsWith(TextOf(Member(entry, "address")), address + "/")) return absl::OkStatus();
  }
  return absl::FailedPreconditionError(absl::StrCat(
      "the CNI configuration did not give the task its address ", address,
      "; use the \"static\" IPAM plugin, with \"capabilities\": {\"ips\": true} on its parent"));
}

// Returns the interface that a record of the built-in network is for, with its subnet's range.
std::optional<v1::Interface> BuiltInInterfaceOf(const Json& record) {
  for (const Json& plugin : Member(record, "plugins")) {
    if (TextOf(Member(plugin, "name")) != "berth" || TextOf(Member(plugin, "type")) != "ptp")
      continue;
    for (const Json& entry : Member(Member(plugin, "ipam"), "addresses")) {
      const std::pair<std::string, std::string> parts =
          absl::StrSplit(TextOf(Member(entry, "address")), '/');
      const std::optional<Ipv4> address = ParseIpv4(parts.first);
      int length = 0;
      if (!address || !absl::SimpleAtoi(parts.second, &length) || length < 1 || length > 32)
        continue;
      v1::Interface interface;
      interface.set_address(parts.first);
      interface.set_cidr(
          absl::StrCat(FormatIpv4(*address & ~Ipv4{0} << (32 - length)), "/", length));
      return interface;
    }
  }
  return std::nullopt;
}

}  // namespace

absl::Status TaskNetwork::CheckUsable() const {
  if (geteuid() != 0) return absl::FailedPreconditionError("the agent does not run as root");
  if (!FindProgram("nft")) return absl::FailedPreconditionError("nft is missing; install nftables");
  if (!FindProgram("conntrack"))
    return absl::FailedPreconditionError("conntrack is missing; install conntrack");
  if (!options_.cni_config_dir.empty()) {
    if (std::error_code error; std::filesystem::is_directory(options_.cni_config_dir, error)) {
      return absl::OkStatus();
    }
    return absl::FailedPreconditionError(
        absl::StrCat("--cni-config-dir ", Quote(options_.cni_config_dir), " is not a folder"));
  }
  for (const char* plugin : kBuiltInPlugins) {
    if (FindProgram(plugin, options_.cni_plugin_dirs)) continue;
    return absl::FailedPreconditionError(absl::StrCat(
        "the CNI plugin ", plugin, " is not in ", absl::StrJoin(options_.cni_plugin_dirs, " or "),
        "; install containernetworking-plugins, or set --cni-plugin-dir"));
  }
  if (FindProgram("ip") && FindProgram("iptables")) return absl::OkStatus();
  return absl::FailedPreconditionError("ip or iptables is missing; install iproute2 and iptables");
}

absl::Status TaskNetwork::CheckOperatorConfigs() const {
  std::error_code error;
  for (std::filesystem::directory_iterator file(options_.cni_config_dir, error), end;
       !error && file != end; file.increment(error)) {
    if (file->path().extension() != ".conflist") continue;
    if (const absl::Status valid = CheckList(file->path(), options_.cni_plugin_dirs); !valid.ok()) {
      return {valid.code(), absl::StrCat(Printable(file->path().string()), ": ", valid.message())};
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> TaskNetwork::OperatorConfig(const v1::Interface& interface) const {
  if (options_.cni_config_dir.empty()) return absl::NotFoundError("");
  const std::filesystem::path folder = options_.cni_config_dir;
  // On the built-in network the subnet's id is whatever the task's author wrote.
  if (!interface.host_local() && !absl::StrContains(interface.subnet_id(), '/')) {
    absl::StatusOr<std::string> own = ReadTextFile(folder / (interface.subnet_id() + ".conflist"));
    if (!absl::IsNotFound(own.status())) return own;
  }
  return ReadTextFile(folder / "default.conflist");
}

bool TaskNetwork::MayBypassHost(const v1::Interface& interface) const {
  const absl::StatusOr<std::string> own = OperatorConfig(interface);
  if (!own.ok()) return false;
  const absl::StatusOr<Json> plugins = PluginsOf(ParseJson(*own), Subnet(), "");
  return plugins.ok() && TextOf(Member(plugins->front(), "type")) != "ptp";
}

struct TaskNetwork::Plan {
  Subnet subnet;
  bool is_built_in = false;
  Json record;
};

absl::StatusOr<TaskNetwork::Plan> TaskNetwork::PlanFor(const v1::Interface& interface,
                                                       const std::stop_token& stop) const {
  ASSIGN_OR_RETURN(const Subnet subnet, SubnetOf(interface));
  const absl::StatusOr<std::string> own = OperatorConfig(interface);
  if (!own.ok() && !absl::IsNotFound(own.status())) return own.status();
  Uplink uplink;
  if (!own.ok()) {
    ASSIGN_OR_RETURN(uplink, FindUplink(options_.uplink, subnet, stop));
  }
  Plan plan{.subnet = subnet, .is_built_in = !own.ok()};
  plan.record["tracked"] = interface.address();
  ASSIGN_OR_RETURN(plan.record["plugins"],
                   PluginsOf(own.ok() ? ParseJson(*own) : BuiltInList(subnet, uplink), subnet,
                             interface.mac_address()));
  if (!uplink.name.empty() && !interface.host_local()) {
    plan.record["address"] = interface.address();
    plan.record["uplink"] = uplink.name;
  }
  return plan;
}

absl::Status TaskNetwork::Adopt(const std::string& task_id, const v1::Interface& interface,
                                const std::stop_token& stop) {
  if (ReadFile(records_ / task_id).ok()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const Plan plan, PlanFor(interface, stop));
  return WriteFile(records_ / task_id, ToText(plan.record));
}

absl::Status TaskNetwork::Attach(const std::string& task_id, const v1::Interface& interface,
                                 int pid, const std::stop_token& stop) {
  ASSIGN_OR_RETURN(Plan plan, PlanFor(interface, stop));
  if (plan.is_built_in) {
    const MutexLock lock(host_rules_);
    RETURN_IF_ERROR(AllowForwarding(plan.subnet, interface.host_local(), stop));
  }
  Json& record = plan.record;
  RETURN_IF_ERROR(WriteFile(records_ / task_id, ToText(record)));

  const Invocation call{options_.cni_plugin_dirs, task_id, pid, stop};
  Json result;
  for (const Json& plugin : record["plugins"]) {
    ASSIGN_OR_RETURN(result, Invoke(call, "ADD", plugin, result));
  }
  record["result"] = result;
  RETURN_IF_ERROR(WriteFile(records_ / task_id, ToText(record)));
  RETURN_IF_ERROR(CheckAddress(result, interface.address()));
  const std::string uplink = TextOf(Member(record, "uplink"));
  return uplink.empty() ? absl::OkStatus()
                        : AddProxyArp(plan.subnet, {interface.address()}, uplink, stop);
}

void TaskNetwork::Detach(const std::string& task_id, int pid, const std::stop_token& stop) {
  const absl::StatusOr<std::string> text = ReadFile(records_ / task_id);
  if (absl::IsNotFound(text.status())) return;
  const Json record = ParseJson(text.value_or(""));
  absl::Status failure = text.status();
  SetDetaching(task_id, true);
  if (const std::string uplink = TextOf(Member(record, "uplink")); !uplink.empty()) {
    failure.Update(RemoveProxyArp(TextOf(Member(record, "address")), uplink, stop));
  }
  const Invocation call{options_.cni_plugin_dirs, task_id, pid, stop};
  const Json& plugins = Member(record, "plugins");
  for (auto plugin = plugins.rbegin(); plugin != plugins.rend(); ++plugin) {
    failure.Update(Invoke(call, "DEL", *plugin, Member(record, "result")).status());
  }
  if (const std::string address = TextOf(Member(record, "tracked")); !address.empty())
    failure.Update(ForgetConnections(address, stop));
  if (stop.stop_requested()) return;
  failure.Update(RemoveFile(records_ / task_id));
  SetDetaching(task_id, false);
  if (failure.ok()) return;
  Log(LogLevel::kWarning, "could not undo all of a task's network",
      {{"task", task_id}, {"error", failure.message()}});
}

void TaskNetwork::SetDetaching(const std::string& task_id, bool is_detaching) {
  const MutexLock lock(host_rules_);
  if (is_detaching) {
    detaching_.insert(task_id);
  } else {
    detaching_.erase(task_id);
  }
}

absl::Status TaskNetwork::Repair(const std::stop_token& stop) {
  struct Wanted {
    Subnet subnet;
    std::vector<std::string> addresses;
  };
  std::map<std::pair<std::string, std::string>, Wanted> by_range_and_uplink;
  const MutexLock lock(host_rules_);
  std::error_code error;
  for (std::filesystem::directory_iterator file(records_, error), end; !error && file != end;
       file.increment(error)) {
    if (file->path().has_extension() || detaching_.contains(file->path().filename())) continue;
    const Json record = ParseJson(ReadFile(file->path()).value_or(""));
    const std::optional<v1::Interface> interface = BuiltInInterfaceOf(record);
    if (!interface) continue;
    Wanted& wanted = by_range_and_uplink[{interface->cidr(), TextOf(Member(record, "uplink"))}];
    ASSIGN_OR_RETURN(wanted.subnet, SubnetOf(*interface));
    wanted.addresses.push_back(interface->address());
  }
  absl::Status failure;
  for (const auto& [key, wanted] : by_range_and_uplink) {
    const std::string& uplink = key.second;
    failure.Update(AllowForwarding(wanted.subnet, /*host_local=*/uplink.empty(), stop));
    if (!uplink.empty()) failure.Update(AddProxyArp(wanted.subnet, wanted.addresses, uplink, stop));
  }
  return failure;
}

void TaskNetwork::KeepRepairing(const std::stop_token& stop) {
  for (absl::Status last; Sleep(kRepairInterval, stop);) {
    const absl::Status status = Repair(stop);
    if (!status.ok() && status != last && !stop.stop_requested())
      Log(LogLevel::kWarning, "the tasks' routes cannot be restored yet",
          {{"error", status.message()}});
    last = status;
  }
}

}  // namespace berth::agent
