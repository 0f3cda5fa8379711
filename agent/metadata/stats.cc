#include "agent/metadata/stats.h"

#include <chrono>

#include "absl/strings/str_cat.h"
#include "agent/host/interface_counters.h"
#include "agent/host/json.h"
#include "base/status.h"

namespace berth::agent {
namespace {

struct Traffic {
  double Total(const char* counter) const {
    double sum = 0;
    for (const Json& interface : interfaces) sum += Member(interface, counter).get<double>();
    return sum;
  }

  Json interfaces = Json::object();
  std::chrono::steady_clock::time_point at = std::chrono::steady_clock::now();
};

// The counters get the names that the engine gives them.
Traffic ReadTraffic(int pid) {
  Traffic traffic;
  for (const auto& [name, received, sent] : ReadInterfaceCounters(absl::StrCat("/proc/", pid))) {
    traffic.interfaces[name] = {{"rx_bytes", received.bytes},   {"rx_packets", received.packets},
                                {"rx_errors", received.errors}, {"rx_dropped", received.dropped},
                                {"tx_bytes", sent.bytes},       {"tx_packets", sent.packets},
                                {"tx_errors", sent.errors},     {"tx_dropped", sent.dropped}};
  }
  return traffic;
}

void AddTraffic(const Traffic& before, const Traffic& after, Json& stats) {
  if (before.interfaces.empty() || after.interfaces.empty()) return;
  stats["networks"] = after.interfaces;
  const double seconds = std::chrono::duration<double>(after.at - before.at).count();
  const auto rate = [&](const char* counter) {
    return std::max(after.Total(counter) - before.Total(counter), 0.0) / seconds;
  };
  stats["network_rate_stats"] = {{"rx_bytes_per_sec", rate("rx_bytes")},
                                 {"tx_bytes_per_sec", rate("tx_bytes")}};
}

}  // namespace

absl::StatusOr<std::string> SampleContainer(DockerClient& engine, const std::string& id,
                                            bool has_own_network, const std::stop_token& stop) {
  const absl::StatusOr<ContainerInspection> container = engine.InspectContainer(id, stop);
  RETURN_IF_ERROR(IgnoreNotFound(container.status()));
  if (!container.ok() || container->pid == 0) return "{}";
  const Traffic before = ReadTraffic(container->pid);
  ASSIGN_OR_RETURN(const std::string text, engine.ContainerStats(id, stop));
  Json stats = ParseJson(text);
  if (!stats.is_object()) return "{}";
  if (has_own_network) AddTraffic(before, ReadTraffic(container->pid), stats);
  return ToText(stats);
}

}  // namespace berth::agent
