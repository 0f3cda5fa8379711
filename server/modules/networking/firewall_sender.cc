#include "server/modules/networking/firewall_sender.h"

#include <utility>

#include "protocol/firewall_sets.h"

namespace berth::networking {
namespace {

// This is far more than the tasks of one host can be in.
constexpr size_t kMaxWatchedGroups = 10'000;

std::string NameForAgent(const SetKey& key) {
  if (key.kind == SetKey::kGroup) return key.name;
  return std::string(key.kind == SetKey::kCluster ? kClusterSet : kHostsSet);
}

}  // namespace

FirewallSender::FirewallSender(Transaction& transaction, agents::AgentHub& hub,
                               Memberships& memberships)
    : transaction_(transaction), state_(transaction.state()), hub_(hub), memberships_(memberships) {
  using agent::v1::AgentMessage;
  transaction.changes().security_group.Connect(this, &FirewallSender::OnGroupChanged);
  transaction.changes().config.Connect(this, &FirewallSender::OnConfigChanged);
  hub.changes().connected.Connect(this, &FirewallSender::OnConnected);
  hub.changes().disconnected.Connect(this, &FirewallSender::OnDisconnected);
  hub.OnMessage(AgentMessage::kFirewallWatch, [this](const Instance& from, AgentMessage& message) {
    OnWatch(from, message.firewall_watch());
  });
}

void FirewallSender::OnConnected(const Instance& instance, const agent::v1::Hello& /*hello*/) {
  watchers_.erase(instance.id);
}

void FirewallSender::OnWatch(const Instance& from, const agent::v1::FirewallWatch& watch) {
  Watcher& watcher = watchers_[from.id];
  const std::map<std::string, bool> before = std::exchange(watcher.groups, {});
  for (const std::string& id : watch.groups()) {
    if (watcher.groups.size() < kMaxWatchedGroups)
      watcher.groups[id] = before.contains(id) && before.at(id);
  }
  watcher.watch_id = watch.id();
  watcher.watches_cluster = watch.cluster();
  watcher.cluster = from.cluster;
  watcher.is_answered = false;
  owes_answers_ = true;
}

void FirewallSender::OnGroupChanged(const std::string& id) {
  for (auto& [instance, watcher] : watchers_) {
    const auto group = watcher.groups.find(id);
    if (group == watcher.groups.end()) continue;
    group->second = watcher.is_answered = false;
    owes_answers_ = true;
  }
}

void FirewallSender::OnConfigChanged() {
  for (auto& [instance, watcher] : watchers_) watcher.is_answered = false;
  owes_answers_ = true;
}

absl::Time FirewallSender::next_due() const {
  return memberships_.has_changes() ? gather_until_ : absl::InfiniteFuture();
}

void FirewallSender::AfterScheduling() {
  Memberships::Changes changes;
  if (memberships_.has_changes() && transaction_.now() >= gather_until_) {
    changes = memberships_.TakeChanges();
    if (!watchers_.empty()) gather_until_ = transaction_.now() + kGatherTime;
  }
  if (!std::exchange(owes_answers_, false) && changes.empty()) return;
  for (auto& [instance, watcher] : watchers_) {
    agent::v1::ServerMessage message;
    agent::v1::FirewallUpdate& update = *message.mutable_firewall_update();
    AddChanges(watcher, changes, update);
    if (watcher.is_answered && update.sets().empty()) continue;
    if (!std::exchange(watcher.is_answered, true)) AddAnswer(watcher, update);
    update.set_watch_id(watcher.watch_id);
    for (const Subnet& subnet : state_.subnets().all())
      update.add_subnets(subnet.addresses.range().ToString());
    if (hub_.GenerationOf(instance) != 0) hub_.Send(instance, std::move(message));
  }
}

std::set<SetKey> FirewallSender::SetsNeededBy(const Watcher& watcher) const {
  std::set<SetKey> needed;
  bool needs_cluster = watcher.watches_cluster;
  for (const auto& [id, is_sent] : watcher.groups) {
    const SecurityGroup* group = state_.FindSecurityGroup(id);
    if (group == nullptr) continue;
    for (const store::v1::SecurityGroupRule& rule : group->rules()) {
      needs_cluster |= rule.filter().not_other_clusters();
      if (rule.filter().has_group()) needed.insert({SetKey::kGroup, rule.filter().group()});
    }
  }
  if (needs_cluster) needed.insert({{SetKey::kCluster, watcher.cluster}, {SetKey::kHosts, ""}});
  return needed;
}

void FirewallSender::AddAnswer(Watcher& watcher, agent::v1::FirewallUpdate& update) const {
  for (auto& [id, is_sent] : watcher.groups) {
    if (std::exchange(is_sent, true)) continue;
    agent::v1::GroupRules& rules = *update.add_groups();
    rules.set_id(id);
    const SecurityGroup* group = state_.FindSecurityGroup(id);
    if (group == nullptr) continue;
    for (const store::v1::SecurityGroupRule& rule : group->rules())
      *rules.add_rules() = rule.filter();
  }
  const std::set<SetKey> had = std::exchange(watcher.sets, SetsNeededBy(watcher));
  for (const SetKey& key : watcher.sets) {
    if (had.contains(key)) continue;
    agent::v1::AddressSetChange& whole = *update.add_sets();
    whole.set_name(NameForAgent(key));
    whole.set_replace(true);
    for (const auto& [address, count] : memberships_.Of(key)) whole.add_added(address);
  }
}

void FirewallSender::AddChanges(const Watcher& watcher, const Memberships::Changes& changes,
                                agent::v1::FirewallUpdate& update) const {
  for (const SetKey& key : watcher.sets) {
    const auto changed = changes.find(key);
    if (changed == changes.end()) continue;
    const Memberships::Members& members = memberships_.Of(key);
    agent::v1::AddressSetChange& change = *update.add_sets();
    change.set_name(NameForAgent(key));
    for (const Ipv4 address : changed->second) {
      members.contains(address) ? change.add_added(address) : change.add_removed(address);
    }
  }
}

}  // namespace berth::networking
