#include "tests/sim/firewall_copy.h"

#include "model/state.h"

namespace berth::sim {

agent::v1::FirewallWatch FirewallCopy::Watch() {
  agent::v1::FirewallWatch watch;
  watch.set_id(1);
  watch.add_groups(kSecurityGroup);
  return watch;
}

void FirewallCopy::Apply(const agent::v1::FirewallUpdate& update) {
  for (const agent::v1::GroupRules& group : update.groups()) {
    rules_.clear();
    for (const agent::v1::FirewallRule& rule : group.rules())
      rules_.insert(rule.SerializeAsString());
  }
  for (const agent::v1::AddressSetChange& change : update.sets()) {
    std::set<Ipv4>& set = sets_[change.name()];
    if (change.replace()) set.clear();
    for (const Ipv4 address : change.removed()) set.erase(address);
    set.insert(change.added().begin(), change.added().end());
  }
}

std::string FirewallCopy::DifferenceFrom(const State& state) const {
  std::set<std::string> rules;
  bool needs_members = false;
  if (const SecurityGroup* group = state.FindSecurityGroup(kSecurityGroup)) {
    for (const store::v1::SecurityGroupRule& rule : group->rules()) {
      rules.insert(rule.filter().SerializeAsString());
      needs_members |= rule.filter().has_group();
    }
  }
  if (rules != rules_) return "has the wrong rules of a security group";

  std::set<Ipv4> members;
  for (const auto& [id, task] : state.tasks()) {
    if (task->holds_resources() && !task->task_template->record.security_groups().empty())
      members.insert(task->placement->interface->address);
  }
  const auto known = sets_.find(kSecurityGroup);
  const bool has_members = known != sets_.end() && known->second == members;
  return !needs_members || has_members ? "" : "has the wrong members of a security group";
}

}  // namespace berth::sim
