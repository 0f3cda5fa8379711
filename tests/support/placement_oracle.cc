#include "tests/support/placement_oracle.h"

#include <algorithm>
#include <cstdint>
#include <set>

namespace berth {
namespace {

// `host` as it would be with no tasks.
HostCapacity Emptied(HostCapacity host) {
  host.cpu = host.instance->capacity.cpu();
  host.memory = host.instance->capacity.memory_mib();
  host.enis = host.instance->capacity.enis();
  host.port = false;
  host.group = host.wanted_in_group = 0;
  for (const Gpu& gpu : host.instance->gpus) {
    if (gpu.in_service()) host.gpus[gpu.id] = 1000;
  }
  return host;
}

// An instance that is on trial takes one task at a time.
bool IsSetAside(const Instance& instance) {
  const auto is_starting = [](const auto& entry) {
    return entry.second->status == TaskStatus::kPending && !entry.second->task_template->daemon();
  };
  return instance.set_aside &&
         (instance.set_aside->trial_at() != 0 || std::ranges::any_of(instance.tasks, is_starting));
}

// After a restore two tasks can have one address, which is still only one.
int64_t FreeAddressesIn(const Cidr& range, const State& state) {
  std::set<Ipv4> taken;
  for (const auto& [id, task] : state.tasks()) {
    if (task->holds_resources() && task->placement->interface)
      taken.insert(task->placement->interface->address);
  }
  for (const auto& [id, instance] : state.instances()) {
    for (const auto& [task_id, task] : instance->unknown_tasks) taken.insert(task.address());
  }
  return range.usable() -
         std::ranges::count_if(taken, [&](Ipv4 address) { return range.Contains(address); });
}

}  // namespace

PlacementOracle::PlacementOracle(const State& state, Requirements ask) : ask_(std::move(ask)) {
  if (const Subnet* subnet = state.subnets().Find(ask_.subnet))
    free_addresses_ = FreeAddressesIn(subnet->addresses.range(), state);
  for (const auto& [id, instance] : state.instances()) {
    const Attributes attributes = MergedAttributes(*instance);
    hosts_[id.ToString()] = Emptied({.instance = instance.get(),
                                     .zone = attributes.at("ecs.availability-zone"),
                                     .rack = attributes.at("rack")});
  }
  for (const auto& [id, task] : state.tasks()) {
    if (!task->holds_resources()) continue;
    HostCapacity& host = hosts_.at(task->placement->instance.ToString());
    const Reservation& need = task->task_template->reservation;
    host.cpu -= need.resources.cpu();
    host.memory -= need.resources.memory_mib();
    host.enis -= need.resources.enis();
    host.port |= !need.ports.empty();
    for (const GpuGrant& grant : task->placement->gpus) {
      if (host.gpus.contains(grant.gpu_id)) host.gpus[grant.gpu_id] -= grant.milli;
    }
    if (task->task_template->record.group() != ask_.group) continue;
    ++host.group;
    if (task->wanted()) ++host.wanted_in_group;
  }
  for (auto& [id, host] : hosts_) TakeUnknownTasks(host);
  std::erase_if(hosts_, [&](const auto& entry) {
    return !ask_.provider.empty() && entry.second.instance->provider != ask_.provider;
  });
}

void PlacementOracle::TakeUnknownTasks(HostCapacity& host) {
  for (const auto& [id, task] : host.instance->unknown_tasks) {
    const Reservation need = Reservation::FromRecord(task.reservation());
    host.cpu -= need.resources.cpu();
    host.memory -= need.resources.memory_mib();
    host.enis -= need.resources.enis();
    host.port |= !need.ports.empty();
    for (const store::v1::GpuGrant& grant : task.gpus()) {
      if (host.gpus.contains(grant.gpu_id())) host.gpus[grant.gpu_id()] -= grant.milli();
    }
  }
}

std::vector<std::string> PlacementOracle::Failures(const HostCapacity& host) const {
  const auto devices = std::ranges::count_if(
      host.gpus, [&](const auto& gpu) { return gpu.second >= std::min(ask_.gpu_milli, 1000); });
  const Instance& instance = *host.instance;
  const bool vpc = !ask_.subnet.empty();
  // Unknown tasks can overbook a host, but a task that asks for none of a resource lacks none.
  const auto lacks = [](int64_t asked, int64_t free) { return asked > 0 && asked > free; };
  std::vector<std::string> failed;
  for (const auto& [check, fails] : {
           std::pair{"AGENT", !instance.connected || instance.silent || !instance.IsAccountedFor()},
           {"CORDON", !ask_.daemon && (instance.cordoned || instance.drain)},
           {"DAEMON_GATE", !ask_.daemon && instance.gated},
           {"SET_ASIDE",
            !instance.engine_problem.empty() || (!ask_.daemon && IsSetAside(instance))},
           {"CPU", lacks(ask_.cpu, host.cpu)},
           {"MEMORY", lacks(ask_.memory, host.memory)},
           {"GPU", devices < (ask_.gpu_milli + 999) / 1000},
           {"PORT", ask_.port && host.port},
           {"VOLUME",
            ask_.volume && (instance.volumes.empty() || !instance.volumes[0].problem().empty())},
           {"ENI", vpc && host.enis < 1},
           {"SUBNET", vpc && host.zone != ask_.subnet},
           {"ADDRESS", vpc && host.zone == ask_.subnet && free_addresses_ == 0},
           {"CONSTRAINT", !ask_.rack.empty() && host.rack != ask_.rack},
           {"DISTINCT_INSTANCE", ask_.distinct && host.group > 0},
       }) {
    if (fails) failed.emplace_back(check);
  }
  return failed;
}

std::map<std::string, int> PlacementOracle::Failing() const {
  std::map<std::string, int> counts;
  for (const auto& [id, host] : hosts_) {
    for (const std::string& check : Failures(host)) ++counts[check];
  }
  return counts;
}

bool PlacementOracle::FitsWhenEmpty(const HostCapacity& host) const {
  return std::ranges::all_of(Failures(Emptied(host)), [](const std::string& check) {
    return check == "AGENT" || check == "CORDON" || check == "DAEMON_GATE" ||
           check == "SET_ASIDE" || check == "ADDRESS";
  });
}

}  // namespace berth
