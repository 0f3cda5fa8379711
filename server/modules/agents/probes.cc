#include "server/modules/agents/probes.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

namespace berth::agents {
namespace {

agent::v1::Probe ProbeAt(const v1::ContainerDefinition& container, int32_t port) {
  agent::v1::Probe probe;
  probe.set_container(container.name());
  probe.set_port(port);
  return probe;
}

// Finds the first mapping that matches, and prefers TCP. An empty `name` matches any essential
// container, and a `port` of 0 any port. Returns nothing if only UDP matches.
std::optional<agent::v1::Probe> FindTcpPort(const v1::TaskDefinition& definition,
                                            const std::string& name, int32_t port) {
  const v1::ContainerDefinition* first = nullptr;
  bool is_mapped = false;
  for (const v1::ContainerDefinition& container : definition.container_definitions()) {
    const bool matches = name.empty() ? container.essential() : container.name() == name;
    if (!matches || container.disable_networking()) continue;
    if (first == nullptr) first = &container;
    for (const v1::PortMapping& mapping : container.port_mappings()) {
      if (mapping.container_port() == 0 || (port != 0 && mapping.container_port() != port))
        continue;
      if (mapping.protocol() != "udp") return ProbeAt(container, mapping.container_port());
      is_mapped = true;
    }
  }
  // In awsvpc mode the containers share an address, so a name's port needs no mapping.
  if (definition.network_mode() == "awsvpc" && port != 0 && !is_mapped && first != nullptr) {
    return ProbeAt(*first, port);
  }
  return std::nullopt;
}

}  // namespace

void AddProbes(const TaskTemplate& task_template, agent::v1::Assignment& out) {
  const store::v1::Launch& launch = task_template.record;
  const v1::TaskDefinition& definition = *task_template.definition;
  if (!task_template.takes_traffic() || definition.network_mode() == "none") return;
  const auto add = [&](const std::string& container, int32_t port, bool is_http) {
    std::optional<agent::v1::Probe> probe = FindTcpPort(definition, container, port);
    const auto is_same = [&](const agent::v1::Probe& other) {
      return other.container() == probe->container() && other.port() == probe->port();
    };
    if (!probe || std::ranges::any_of(out.probes(), is_same)) return;
    if (is_http) probe->set_http_path(launch.health_path());
    *out.add_probes() = *std::move(probe);
  };
  for (const v1::LoadBalancer& balancer : launch.load_balancers()) {
    add(balancer.container_name(), balancer.container_port(), /*is_http=*/true);
  }
  for (const v1::ServiceRegistry& registry : launch.registries()) {
    add(registry.container_name(),
        registry.container_name().empty() ? registry.port() : registry.container_port(),
        /*is_http=*/launch.load_balancers().empty());
  }
}

}  // namespace berth::agents
