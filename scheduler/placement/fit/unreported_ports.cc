#include "scheduler/placement/fit/unreported_ports.h"

#include <algorithm>
#include <string>

#include "model/moment.h"
#include "protocol/dynamic_ports.h"

namespace berth {

bool HasDynamicPorts(const TaskTemplate& task_template) {
  const std::string& mode = task_template.definition->network_mode();
  if (!mode.empty() && mode != "bridge") return false;
  return std::ranges::any_of(
      task_template.definition->container_definitions(), [](const auto& container) {
        return std::ranges::any_of(container.port_mappings(),
                                   [](const auto& mapping) { return mapping.host_port() == 0; });
      });
}

bool MayLosePortOn(const Instance& instance, const Reservation& reservation) {
  const auto can_be_chosen = [](HostPort port) { return PortNumber(port) >= kLowestDynamicPort; };
  return std::ranges::any_of(reservation.ports, can_be_chosen) &&
         std::ranges::any_of(instance.tasks, [](const auto& entry) {
           const Task& task = *entry.second;
           return !HasHappened(task.started_at) && HasDynamicPorts(*task.task_template);
         });
}

}  // namespace berth
