#include "tests/engine/world/cloud.h"

#include <algorithm>

#include "tests/engine/world/world.h"

namespace berth {

// The driver's process outlives a server that is killed, and only its answer is lost.
void Cloud::Start(DriverCall call) {
  calls_.push_back(call);
  const absl::Duration delay = call_times.contains(call.group) ? call_times[call.group] : call_time;
  world_.After(delay, [this, call, epoch = world_.epoch()] {
    DriverResult result = Carry(call, world_.SpecOf(call.group));
    if (epoch == world_.epoch()) world_.Deliver(std::move(result));
  });
}

void Cloud::PowerOn(const DriverCall& call, const std::string& id) {
  HostSpec spec{call.type.capacity.cpu(), call.type.capacity.memory_mib(), call.type.gpus(),
                call.type.capacity.enis()};
  if (!call.zone.empty()) spec.zone = call.zone;
  spec.cluster = call.cluster;
  if (build && !build(call, spec)) return;
  world_.After(boot_time, [this, id, spec, token = call.join_token] {
    if (!servers.contains(id)) return;
    Host& host =
        world_.hosts().emplace_back(world_, spec, static_cast<int>(world_.hosts().size()) + 1);
    host.hello.set_host_id(id);
    host.hello.set_join_token(token);
    hosts_[id] = &host;
    if (on_join) on_join(host);
    world_.ConnectWhenUp(host);
  });
}

void Cloud::PowerOff(const std::string& id) {
  if (const auto host = hosts_.extract(id)) host.mapped()->PowerOff();
}

std::vector<DriverCall> Cloud::Calls(DriverCall::Verb verb, const std::string& group) const {
  std::vector<DriverCall> calls;
  for (const DriverCall& call : calls_) {
    if (call.verb == verb && (group.empty() || call.group == group)) calls.push_back(call);
  }
  return calls;
}

int Cloud::launches(const std::string& group) const {
  return static_cast<int>(Calls(DriverCall::kLaunch, group).size());
}

std::vector<Host*> Cloud::Hosts(const std::string& group) const {
  std::vector<Host*> hosts;
  for (const auto& [id, host] : hosts_) {
    if (group.empty() || servers.at(id).group == group) hosts.push_back(host);
  }
  std::ranges::sort(hosts, {}, &Host::id);
  return hosts;
}

}  // namespace berth
