#include "scheduler/placement/fit/unreported_ports.h"

#include <algorithm>
#include <cstdint>
#include <string>

#include "model/moment.h"
#include "model/task.h"

namespace berth {
namespace {

// Linux's ephemeral range begins here by default, and Docker chooses host ports from that range.
constexpr uint32_t kLowestDynamicPort = 32768;

}  // namespace

bool HasDynamicPorts(const v1::TaskDefinition& definition) {
  const std::string& mode = definition.network_mode();
  if (!mode.empty() && mode != "bridge") return false;
  return std::ranges::any_of(definition.container_definitions(), [](const auto& container) {
    return std::ranges::any_of(container.port_mappings(),
                               [](const auto& mapping) { return mapping.host_port() == 0; });
  });
}

bool HasPortToLose(const Reservation& reservation, const Usage& usage) {
  return std::ranges::any_of(reservation.ports, [&](HostPort port) {
    return PortNumber(port) >= kLowestDynamicPort && !usage.HasPort(port);
  });
}

bool MayLosePortOn(const Instance& instance, const Reservation& reservation) {
  return HasPortToLose(reservation, instance.usage) &&
         std::ranges::any_of(instance.tasks, [](const auto& entry) {
           const Task& task = *entry.second;
           return !HasHappened(task.started_at) && HasDynamicPorts(*task.task_template->definition);
         });
}

}  // namespace berth
