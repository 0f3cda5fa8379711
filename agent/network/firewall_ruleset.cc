#include "agent/network/firewall_ruleset.h"

#include <netinet/in.h>

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/substitute.h"
#include "base/crypto.h"
#include "protocol/firewall_sets.h"

namespace berth::agent {
namespace {

// Google's name server has the same address, so only the port of the metadata service is closed.
constexpr char kRejectCloudMetadata[] =
    "ip daddr 169.254.169.254 tcp dport 80 reject with tcp reset";
constexpr char kAnywhere[] = "0.0.0.0/0";
constexpr size_t kNameDigits = 20;

// An `accept` ends only its own base chain, so the two checks of a forwarded packet have one each.
// The last chain pins the source of traffic between subnets, which would otherwise be masqueraded
// before the other host could see whose it is.
constexpr char kSkeleton[] = R"(add table ip $0
delete table ip $0
table ip $0 {
  set tasks { type ipv4_addr; }
  set subnets { type ipv4_addr; flags interval; }
  set cluster { type ipv4_addr; }
  set hosts { type ipv4_addr; }
  map in_chains { type ipv4_addr : verdict; }
  map out_chains { type ipv4_addr : verdict; }
  chain always {}
  chain not_other_clusters {
    ip saddr @cluster accept
    ip saddr != @subnets ip saddr != @hosts accept
  }
  chain to_tasks {
    ct state established,related accept
    ip daddr vmap @in_chains
  }
  chain from_tasks {
    ct state established,related accept
    jump always
    ip saddr vmap @out_chains
  }
  chain forward_from { type filter hook forward priority -11; ip saddr @tasks jump from_tasks; }
  chain forward_to { type filter hook forward priority -10; ip daddr @tasks jump to_tasks; }
  chain host_input { type filter hook input priority -10; ip saddr @tasks jump from_tasks; }
  chain host_output { type filter hook output priority -10; ip daddr @tasks jump to_tasks; }
  chain keep_source {
    type nat hook postrouting priority 99;
    ip saddr @tasks ip saddr @subnets ip daddr @subnets snat to ip saddr
  }
}
)";

// A group's id is its owner's text, so the script has only a digest of it.
std::string NameOfGroup(absl::string_view kind, const std::string& id) {
  return absl::StrCat(kind, "_", Sha256Hex(id).substr(0, kNameDigits));
}

bool IsFixedSet(const std::string& name) { return name == kClusterSet || name == kHostsSet; }

std::string NameOfSet(const std::string& name) {
  return IsFixedSet(name) ? name : NameOfGroup("members", name);
}

std::string NameOfTask(absl::string_view direction, Ipv4 address) {
  return absl::StrCat("task_", direction, "_",
                      absl::StrReplaceAll(FormatIpv4(address), {{".", "_"}}));
}

bool IsRangeText(const std::string& text) {
  return !text.empty() && text.find_first_not_of("0123456789./") == text.npos;
}

std::string AddressList(const auto& addresses) {
  return absl::StrJoin(addresses, ", ",
                       [](std::string* list, Ipv4 each) { *list += FormatIpv4(each); });
}

// Returns the part of a rule that matches its protocol and its ports.
std::string TrafficOf(const v1::FirewallRule& rule) {
  if (rule.protocol() < 0) return "";
  if (rule.protocol() == IPPROTO_TCP || rule.protocol() == IPPROTO_UDP) {
    const std::string last =
        rule.to_port() > rule.from_port() ? absl::StrCat("-", rule.to_port()) : "";
    return absl::StrCat(rule.protocol() == IPPROTO_TCP ? "tcp" : "udp", " dport ", rule.from_port(),
                        last, " ");
  }
  if (rule.protocol() != IPPROTO_ICMP || rule.from_port() < 0) {
    return absl::StrCat("meta l4proto ", rule.protocol(), " ");
  }
  const std::string code =
      rule.to_port() < 0 ? "" : absl::StrCat("icmp code ", rule.to_port(), " ");
  return absl::StrCat("icmp type ", rule.from_port(), " ", code);
}

// Rules that differ only in their range become one, with a set of ranges.
std::vector<std::string> StatementsOf(const v1::GroupRules& group, bool egress) {
  const char* const peer = egress ? "ip daddr " : "ip saddr ";
  std::vector<std::string> statements;
  std::map<std::string, std::set<std::string>> ranges_by_traffic;
  for (const v1::FirewallRule& rule : group.rules()) {
    if (rule.egress() != egress) continue;
    const std::string traffic = TrafficOf(rule);
    if (rule.has_group()) {
      statements.push_back(absl::StrCat(traffic, peer, "@", NameOfSet(rule.group()), " accept"));
    } else if (rule.not_other_clusters() && !egress) {
      statements.push_back(traffic + "jump not_other_clusters");
    } else if (IsRangeText(rule.cidr())) {
      ranges_by_traffic[traffic].insert(rule.cidr());
    }
  }
  for (const auto& [traffic, ranges] : ranges_by_traffic) {
    const std::string list = ranges.size() == 1
                                 ? *ranges.begin()
                                 : absl::StrCat("{ ", absl::StrJoin(ranges, ", "), " }");
    statements.push_back(absl::StrCat(
        traffic, ranges.contains(kAnywhere) ? "" : absl::StrCat(peer, list, " "), "accept"));
  }
  return statements;
}

std::vector<std::string> StatementsOf(const FirewallRuleset::Task& task,
                                      const std::string& direction) {
  if (task.groups.empty() && direction == "out") return {"accept"};
  std::vector<std::string> statements;
  if (task.groups.empty()) statements.emplace_back("jump not_other_clusters");
  for (const std::string& group : task.groups) {
    statements.push_back("jump " + NameOfGroup(direction, group));
  }
  statements.emplace_back("drop");
  return statements;
}

std::vector<std::string> StatementsOf(const FirewallSettings& settings) {
  std::vector<std::string> statements;
  if (settings.blocks_cloud_metadata) statements.emplace_back(kRejectCloudMetadata);
  if (!settings.name_servers.empty()) {
    statements.push_back(absl::StrCat("ip daddr { ", AddressList(settings.name_servers),
                                      " } meta l4proto { tcp, udp } th dport 53 accept"));
  }
  const std::string& endpoint = settings.metadata_endpoint;
  if (const size_t colon = endpoint.find(':');
      ParseIpv4(endpoint.substr(0, colon)) && colon != endpoint.npos) {
    statements.push_back(absl::StrCat("ip daddr ", endpoint.substr(0, colon), " tcp dport ",
                                      endpoint.substr(colon + 1), " accept"));
  }
  return statements;
}

}  // namespace

// Writes nft's commands. Each works whatever the kernel has: what is deleted is added first.
class FirewallRuleset::Writer {
 public:
  explicit Writer(std::string table) : table_(std::move(table)) {}

  void Line(absl::string_view verb, absl::string_view name, absl::string_view rest = "") {
    absl::StrAppend(&text_, verb, " ip ", table_, " ", name, rest.empty() ? "" : " ", rest, "\n");
  }
  void PutChain(const std::string& name, const std::vector<std::string>& statements) {
    Line("add chain", name);
    Line("flush chain", name);
    for (const std::string& statement : statements) Line("add rule", name, statement);
  }
  void EraseChain(const std::string& name) {
    PutChain(name, {});
    Line("delete chain", name);
  }
  void DeclareSet(const std::string& name) { Line("add set", name, "{ type ipv4_addr; }"); }
  void AddElements(const std::string& set, const std::string& list) {
    if (!list.empty()) Line("add element", set, absl::StrCat("{ ", list, " }"));
  }
  void EraseElements(const std::string& set, const std::string& list) {
    AddElements(set, list);
    if (!list.empty()) Line("delete element", set, absl::StrCat("{ ", list, " }"));
  }
  // `task` is null if it has gone.
  void WriteTask(Ipv4 address, const Task* task) {
    const std::string key = FormatIpv4(address);
    for (const std::string direction : {"in", "out"}) {
      const std::string chain = NameOfTask(direction, address);
      const std::string map = direction + "_chains";
      PutChain(chain,
               task == nullptr ? std::vector<std::string>() : StatementsOf(*task, direction));
      AddElements(map, absl::StrCat(key, " : jump ", chain));
      if (task != nullptr) continue;
      Line("delete element", map, absl::StrCat("{ ", key, " }"));
      Line("delete chain", chain);
    }
    task == nullptr ? EraseElements("tasks", key) : AddElements("tasks", key);
  }

  std::string Take() { return std::move(text_); }

 private:
  const std::string table_;
  std::string text_;
};

void FirewallRuleset::PutTask(Ipv4 address, Task task) {
  for (const std::string& group : task.groups) {
    if (groups_.try_emplace(group).second) changed_groups_.insert(group);
  }
  sets_.try_emplace(std::string(kClusterSet));
  NoteTaskChanged(address, task.gateway);
  tasks_[address] = std::move(task);
}

void FirewallRuleset::EraseTask(Ipv4 address) {
  if (const auto erased = tasks_.extract(address))
    NoteTaskChanged(address, erased.mapped().gateway);
}

void FirewallRuleset::NoteTaskChanged(Ipv4 address, Ipv4 gateway) {
  changed_tasks_.insert(address);
  for (auto& [name, set] : sets_) set.changed.insert(address);
  sets_[std::string(kClusterSet)].changed.insert(gateway);
}

void FirewallRuleset::Apply(const v1::FirewallUpdate& update) {
  if (!std::ranges::equal(update.subnets(), subnets_)) {
    subnets_.assign(update.subnets().begin(), update.subnets().end());
    subnets_changed_ = true;
  }
  for (const v1::GroupRules& group : update.groups()) {
    groups_[group.id()] = group;
    changed_groups_.insert(group.id());
    for (const v1::FirewallRule& rule : group.rules()) {
      if (rule.has_group()) sets_.try_emplace(rule.group());
    }
  }
  for (const v1::AddressSetChange& change : update.sets()) {
    AddressSet& set = sets_[change.name()];
    if (change.replace()) set = {};
    for (const Ipv4 address : change.removed()) set.from_server.erase(address);
    set.from_server.insert(change.added().begin(), change.added().end());
    if (set.is_new) continue;
    set.changed.insert(change.removed().begin(), change.removed().end());
    set.changed.insert(change.added().begin(), change.added().end());
  }
}

void FirewallRuleset::KeepOnly(const std::set<std::string>& groups) {
  std::erase_if(groups_, [&](const auto& entry) {
    if (groups.contains(entry.first)) return false;
    changed_groups_.insert(entry.first);
    return true;
  });
  std::set<std::string> needed;
  for (const auto& [id, group] : groups_) {
    for (const v1::FirewallRule& rule : group.rules()) {
      if (rule.has_group()) needed.insert(rule.group());
    }
  }
  std::erase_if(sets_, [&](const auto& entry) {
    if (IsFixedSet(entry.first) || needed.contains(entry.first)) return false;
    erased_sets_.insert(entry.first);
    return true;
  });
}

bool FirewallRuleset::AllowsTheDefault(const std::vector<std::string>& groups) const {
  bool takes = groups.empty();
  bool opens = groups.empty();
  for (const std::string& id : groups) {
    for (const v1::FirewallRule& rule : groups_.at(id).rules()) {
      if (rule.protocol() >= 0 || (rule.cidr() != kAnywhere && !rule.not_other_clusters()))
        continue;
      (rule.egress() ? opens : takes) = true;
    }
  }
  return takes && opens;
}

// The server knows nothing of host-local addresses, so the host adds its own tasks.
bool FirewallRuleset::HasLocally(const std::string& set, Ipv4 address) const {
  const auto task = tasks_.find(address);
  if (set != kClusterSet)
    return task != tasks_.end() && std::ranges::count(task->second.groups, set) > 0;
  return task != tasks_.end() || std::ranges::any_of(tasks_, [&](const auto& each) {
           return each.second.gateway == address;
         });
}

void FirewallRuleset::WriteSet(Writer& writer, const std::string& name, AddressSet& set) const {
  const std::string nft_name = NameOfSet(name);
  if (std::exchange(set.is_new, false)) {
    writer.DeclareSet(nft_name);
    writer.Line("flush set", nft_name);
    writer.AddElements(nft_name, AddressList(set.from_server));
    for (const auto& [address, task] : tasks_) set.changed.insert({address, task.gateway});
  }
  std::vector<Ipv4> present;
  std::vector<Ipv4> absent;
  for (const Ipv4 address : std::exchange(set.changed, {})) {
    (set.from_server.contains(address) || HasLocally(name, address) ? present : absent)
        .push_back(address);
  }
  writer.AddElements(nft_name, AddressList(present));
  writer.EraseElements(nft_name, AddressList(absent));
}

// What is referred to is written before what refers to it, and erased after.
FirewallRuleset::Script FirewallRuleset::TakeChanges() {
  Writer writer(settings_.table);
  Script script;
  if (std::exchange(subnets_changed_, false)) {
    std::erase_if(subnets_, std::not_fn(IsRangeText));
    writer.Line("flush set", "subnets");
    writer.AddElements("subnets", absl::StrJoin(subnets_, ", "));
  }
  for (auto& [name, set] : sets_) WriteSet(writer, name, set);
  const std::set<std::string> changed_groups = std::exchange(changed_groups_, {});
  for (const std::string& id : changed_groups) {
    const auto group = groups_.find(id);
    if (group == groups_.end()) continue;
    writer.PutChain(NameOfGroup("in", id), StatementsOf(group->second, /*egress=*/false));
    writer.PutChain(NameOfGroup("out", id), StatementsOf(group->second, /*egress=*/true));
  }
  for (const Ipv4 address : std::exchange(changed_tasks_, {})) {
    const auto task = tasks_.find(address);
    if (task != tasks_.end()) script.new_tasks.push_back(address);
    writer.WriteTask(address, task == tasks_.end() ? nullptr : &task->second);
  }
  for (const std::string& id : changed_groups) {
    if (groups_.contains(id)) continue;
    for (const char* direction : {"in", "out"}) writer.EraseChain(NameOfGroup(direction, id));
  }
  for (const std::string& name : std::exchange(erased_sets_, {})) {
    if (sets_.contains(name)) continue;
    writer.DeclareSet(NameOfSet(name));
    writer.Line("delete set", NameOfSet(name));
  }
  script.text = writer.Take();
  return script;
}

FirewallRuleset::Script FirewallRuleset::TakeEverything() {
  subnets_changed_ = true;
  changed_tasks_.clear();
  changed_groups_.clear();
  erased_sets_.clear();
  for (const auto& [address, task] : tasks_) changed_tasks_.insert(address);
  for (const auto& [id, group] : groups_) changed_groups_.insert(id);
  for (auto& [name, set] : sets_) set.is_new = true;

  Writer writer(settings_.table);
  writer.PutChain("always", StatementsOf(settings_));
  Script script = TakeChanges();
  script.text =
      absl::StrCat(absl::Substitute(kSkeleton, settings_.table), writer.Take(), script.text);
  return script;
}

std::string FirewallRuleset::CheckScript() const {
  return absl::StrCat("list chain ip ", settings_.table, " always\n");
}

std::string ClaimScript(const std::string& table, const std::vector<Ipv4>& addresses) {
  return absl::Substitute("add element ip $0 tasks { $1 }\ndelete element ip $0 tasks { $1 }\n",
                          table, AddressList(addresses));
}

// Every agent on a host writes the same table, and each adds its own engine's bridge.
std::string MetadataGuardScript(const std::string& bridge) {
  return absl::Substitute(R"(add table inet berth_guard
add set inet berth_guard bridges { type ifname; }
add element inet berth_guard bridges { "$0" }
add chain inet berth_guard cloud_metadata { type filter hook forward priority -10; }
flush chain inet berth_guard cloud_metadata
add rule inet berth_guard cloud_metadata iifname @bridges $1
add rule inet berth_guard cloud_metadata iifname @bridges ip6 daddr fd00:ec2::254 tcp dport 80 reject with tcp reset
)",
                          bridge, kRejectCloudMetadata);
}

}  // namespace berth::agent
