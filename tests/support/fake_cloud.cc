#include "tests/support/fake_cloud.h"

#include <algorithm>

namespace berth {

DriverResult FakeCloud::Carry(const DriverCall& call, const GroupSpec& spec) {
  DriverResult result{.call = call.id, .status = admit ? admit(call) : absl::OkStatus()};
  if (!result.status.ok()) return result;
  const bool picks = spec.picks_machines;
  if (call.verb == DriverCall::kLaunch) {
    Boot(call, call.machines.at(0));
  } else if (call.verb == DriverCall::kTerminate) {
    Destroy(call.machines.at(0));
    if (picks) --own_size.desired;
  } else if (call.verb == DriverCall::kResize) {
    own_size.desired = std::max(call.size, size(call.group));
  } else if (call.verb == DriverCall::kProtect) {
    for (const std::string& id : call.machines) {
      if (servers.contains(id)) servers[id].scale_in_protected = true;
    }
  }
  if (picks) Grow(call, spec);
  if (call.verb != DriverCall::kList) return result;
  for (const auto& [id, server] : servers) {
    if (server.group != call.group) continue;
    result.members.push_back(picks ? ListedMachine{id, server.type, server.zone, server.leaving,
                                                   server.scale_in_protected}
                                   : ListedMachine{id});
  }
  if (distort) distort(result.members);
  if (picks) result.size = own_size;
  result.launch_failure = launch_failure;
  return result;
}

void FakeCloud::Grow(const DriverCall& call, const GroupSpec& spec) {
  while (launch_failure.empty() && size(call.group) < own_size.desired) {
    const size_t turn = picked_++;
    Boot({.group = call.group,
          .cluster = call.cluster,
          .zone = spec.zones.at(turn % spec.zones.size()),
          .type = spec.types[turn % spec.types.size()]},
         "i-picked" + std::to_string(picked_));
  }
}

void FakeCloud::Boot(const DriverCall& call, const std::string& id) {
  if (servers.try_emplace(id, Server{call.group, call.type.name, call.zone}).second)
    PowerOn(call, id);
}

void FakeCloud::Destroy(const std::string& id) {
  // `id` may be the key that is erased.
  if (const auto server = servers.extract(id)) PowerOff(server.key());
}

int FakeCloud::size(const std::string& group) const {
  return static_cast<int>(std::ranges::count_if(servers, [&](const auto& entry) {
    return !entry.second.leaving && (group.empty() || entry.second.group == group);
  }));
}

}  // namespace berth
