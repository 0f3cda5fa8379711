#include "agent/metadata/stats.h"

#include <chrono>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "agent/host/json.h"
#include "base/files.h"
#include "base/status.h"

namespace berth::agent {
namespace {

// The engine's names for the columns of /proc/PID/net/dev.
constexpr std::pair<const char*, size_t> kCounters[] = {
    {"rx_bytes", 1}, {"rx_packets", 2},  {"rx_errors", 3},  {"rx_dropped", 4},
    {"tx_bytes", 9}, {"tx_packets", 10}, {"tx_errors", 11}, {"tx_dropped", 12}};
constexpr size_t kColumns = 17;

struct Traffic {
  double Total(const char* counter) const {
    double sum = 0;
    for (const Json& interface : interfaces) sum += Member(interface, counter).get<double>();
    return sum;
  }

  Json interfaces = Json::object();
  std::chrono::steady_clock::time_point at = std::chrono::steady_clock::now();
};

// Reads the counters from the kernel, because Docker does not know a CNI plugin's interfaces.
Traffic ReadTraffic(int pid) {
  Traffic traffic;
  const std::string table = ReadFile(absl::StrCat("/proc/", pid, "/net/dev")).value_or("");
  for (const absl::string_view line : absl::StrSplit(table, '\n')) {
    const std::vector<std::string> columns =
        absl::StrSplit(line, absl::ByAnyChar(" :"), absl::SkipEmpty());
    if (columns.size() != kColumns || !columns[0].starts_with("eth")) continue;
    for (const auto& [name, column] : kCounters) {
      uint64_t count = 0;
      traffic.interfaces[columns[0]][name] = absl::SimpleAtoi(columns[column], &count) ? count : 0;
    }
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
