#include "model/reservation.h"

#include <algorithm>
#include <limits>

#include "absl/container/btree_set.h"
#include "absl/strings/str_cat.h"

namespace berth {
namespace {

int32_t MilliOf(const GpuRequest& request) {
  return request.all ? kWholeGpu : request.devices * kWholeGpu + request.share_milli;
}

int32_t Saturated(int64_t amount) {
  return static_cast<int32_t>(std::min<int64_t>(amount, std::numeric_limits<int32_t>::max()));
}

// In bridge mode a task reserves only its fixed host ports, since Docker picks the others. In host
// mode it reserves every port. In awsvpc mode it has an address of its own, and reserves none.
void AddHostPorts(const v1::PortMapping& mapping, const std::string& mode,
                  absl::btree_set<HostPort>& ports) {
  const HostPort protocol = mapping.protocol() == "udp" ? kUdp : 0;
  if (mode == "host") {
    const PortRange range =
        ParsePortRange(mapping.container_port_range())
            .value_or(PortRange{mapping.container_port(), mapping.container_port()});
    for (int32_t port = std::max(range.first, 1); port <= range.last; ++port) {
      ports.insert(protocol + port);
    }
  } else if ((mode.empty() || mode == "bridge") && mapping.host_port() != 0) {
    ports.insert(protocol + mapping.host_port());
  }
}

void AddGpus(const v1::ContainerDefinition& container, int32_t index,
             store::v1::Reservation& reservation) {
  for (const v1::ResourceRequirement& requirement : container.resource_requirements()) {
    const std::optional<GpuRequest> request = ParseGpuRequest(requirement.value());
    if (requirement.type() != "GPU" || !request) continue;
    store::v1::GpuNeed& need = *reservation.add_gpus();
    need.set_container(index);
    need.set_devices(request->devices);
    need.set_share_milli(request->share_milli);
    need.set_all(request->all);
  }
}

}  // namespace

std::string PortName(HostPort port) {
  return absl::StrCat(PortNumber(port), IsUdp(port) ? "/udp" : "/tcp");
}

Reservation Reservation::FromRecord(const store::v1::Reservation& record) {
  Reservation reservation{.resources = ReadScalarResources(record),
                          .ports = {record.ports().begin(), record.ports().end()}};
  for (const store::v1::GpuNeed& need : record.gpus()) {
    reservation.gpus.push_back(
        {need.container(), {need.devices(), need.share_milli(), need.all()}});
    reservation.resources[Resource::kGpu] += MilliOf(reservation.gpus.back().request);
  }
  std::ranges::stable_sort(reservation.gpus, std::greater<>(),
                           [](const GpuNeed& need) { return MilliOf(need.request); });
  return reservation;
}

bool Reservation::SharesPortWith(const Reservation& other) const {
  return std::ranges::any_of(
      ports, [&](HostPort port) { return std::ranges::binary_search(other.ports, port); });
}

store::v1::Reservation ReservationOf(const v1::TaskDefinition& definition) {
  store::v1::Reservation reservation;
  int64_t cpu = 0;
  int64_t memory_mib = 0;
  absl::btree_set<HostPort> ports;
  for (int32_t index = 0; index < definition.container_definitions_size(); ++index) {
    const v1::ContainerDefinition& container = definition.container_definitions(index);
    cpu += container.cpu();
    memory_mib +=
        container.memory_reservation() > 0 ? container.memory_reservation() : container.memory();
    AddGpus(container, index, reservation);
    for (const v1::PortMapping& mapping : container.port_mappings()) {
      AddHostPorts(mapping, definition.network_mode(), ports);
    }
  }
  reservation.set_cpu(ParseCpuUnits(definition.cpu()).value_or(Saturated(cpu)));
  reservation.set_memory_mib(ParseMemoryMib(definition.memory()).value_or(Saturated(memory_mib)));
  reservation.set_enis(definition.network_mode() == "awsvpc" ? 1 : 0);
  reservation.mutable_ports()->Add(ports.begin(), ports.end());
  return reservation;
}

}  // namespace berth
