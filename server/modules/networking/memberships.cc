#include "server/modules/networking/memberships.h"

#include "server/modules/networking/interfaces.h"

namespace berth::networking {

Memberships::Memberships(Transaction& transaction) : state_(transaction.state()) {
  transaction.changes().task.Connect(this, &Memberships::OnTaskChanged);
  transaction.changes().instance.Connect(this, &Memberships::OnInstanceChanged);
}

absl::Status Memberships::Start() {
  for (const auto& [id, task] : state_.tasks()) OnTaskChanged(*task, std::nullopt);
  for (const auto& [id, instance] : state_.instances()) OnInstanceChanged(*instance);
  changes_.clear();
  return absl::OkStatus();
}

const Memberships::Members& Memberships::Of(const SetKey& key) const {
  static const Members& none = *new Members;
  const auto found = sets_.find(key);
  return found == sets_.end() ? none : found->second;
}

void Memberships::OnTaskChanged(const Task& task, std::optional<TaskLifecycle> /*before*/) {
  if (!task.placement || !task.placement->interface) return;
  const std::string id = InterfaceIdOf(task.id);
  if (const auto known = interfaces_.find(id); known != interfaces_.end()) {
    if (task.holds_resources() && known->second.tasks == task.task_template) return;
    Count(known->second, -1);
    interfaces_.erase(known);
  }
  if (!task.holds_resources()) return;
  const Interface& interface = *task.placement->interface;
  Count(
      interfaces_[id] = {task.id, task.task_template, interface.host_local ? 0 : interface.address},
      +1);
}

void Memberships::OnInstanceChanged(const Instance& instance) {
  Host now;
  if (instance.active) now = {instance.cluster, ParseIpv4(instance.address).value_or(0)};
  for (const auto& [id, task] : instance.unknown_tasks) {
    if (!task.host_local()) now.unknown_tasks.push_back(task.address());
  }
  Host& known = hosts_[instance.id];
  if (known != now) {
    Count(now, +1);
    Count(std::exchange(known, std::move(now)), -1);
  }
  if (!instance.active) hosts_.erase(instance.id);
}

void Memberships::Count(const TaskInterface& interface, int step) {
  const store::v1::Launch& launch = interface.tasks->record;
  Count({SetKey::kCluster, launch.cluster()}, interface.shared_address, step);
  for (const std::string& group : launch.security_groups())
    Count({SetKey::kGroup, group}, interface.shared_address, step);
}

void Memberships::Count(const Host& host, int step) {
  const SetKey cluster{SetKey::kCluster, host.cluster};
  Count({SetKey::kHosts}, host.address, step);
  Count(cluster, host.address, step);
  for (const Ipv4 address : host.unknown_tasks) Count(cluster, address, step);
}

void Memberships::Count(const SetKey& key, Ipv4 address, int step) {
  if (address == 0) return;
  Members& members = sets_[key];
  const int count = members[address] += step;
  if (count == 0 || count == step) changes_[key].insert(address);
  if (count == 0) members.erase(address);
  if (members.empty()) sets_.erase(key);
}

}  // namespace berth::networking
