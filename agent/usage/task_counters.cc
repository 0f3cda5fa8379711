#include "agent/usage/task_counters.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "agent/host/interface_counters.h"
#include "agent/limits/task_cgroup.h"
#include "base/files.h"
#include "base/waiting.h"

namespace berth::agent {
namespace {

namespace fs = std::filesystem;

// One cgroup's folders in the two hierarchies that count. With cgroup v2 they are the same.
struct CountingCgroup {
  fs::path cpu;
  fs::path memory;
};

struct ContainerProcess {
  fs::path folder;  // In /proc.
  CountingCgroup cgroup;
};

const fs::path& CpuTimeHierarchy(const CgroupSetup& setup) {
  return setup.is_v2 ? setup.memory : setup.cpuacct;
}

// Returns the number on the first line that begins with `prefix`.
std::optional<int64_t> ReadCounter(const fs::path& file, absl::string_view prefix = "") {
  const std::string text = ReadFile(file).value_or("");
  for (absl::string_view line : absl::StrSplit(text, '\n')) {
    int64_t number = 0;
    if (absl::ConsumePrefix(&line, prefix) && absl::SimpleAtoi(line, &number)) return number;
  }
  return std::nullopt;
}

std::optional<int64_t> ReadCpuMicros(const fs::path& folder, bool is_v2) {
  if (is_v2) return ReadCounter(folder / "cpu.stat", "usage_usec ");
  const std::optional<int64_t> nanos = ReadCounter(folder / "cpuacct.usage");
  return nanos ? std::optional(*nanos / 1000) : std::nullopt;
}

std::optional<UsageReading> ReadCgroup(const CountingCgroup& cgroup, bool is_v2) {
  const auto of_memory = [&](const char* file, absl::string_view prefix = "") {
    return ReadCounter(cgroup.memory / file, prefix);
  };
  // The mark is read first, so that cache which is added meanwhile is not taken for a spike. Before
  // Linux 5.19, cgroup v2 has no mark.
  const auto high_water = of_memory(is_v2 ? "memory.peak" : "memory.max_usage_in_bytes");
  const auto charged = of_memory(is_v2 ? "memory.current" : "memory.usage_in_bytes");
  const auto cache = of_memory("memory.stat", is_v2 ? "inactive_file " : "total_inactive_file ");
  const auto cpu_micros = ReadCpuMicros(cgroup.cpu, is_v2);
  if (!charged || !cache || !cpu_micros) return std::nullopt;
  return UsageReading{.cpu_micros = *cpu_micros,
                      .working_set_bytes = std::max<int64_t>(*charged - *cache, 0),
                      .cache_bytes = *cache,
                      .high_water_bytes = high_water.value_or(0)};
}

// The id may have passed to another process, or be from another namespace than the agent's. So the
// process counts only if its cgroup is named after the container, as the engine names it.
std::optional<ContainerProcess> FindProcess(const CgroupSetup& setup,
                                            const MeasuredTask::Container& container,
                                            const fs::path& proc) {
  ContainerProcess process{.folder = proc / absl::StrCat(container.pid)};
  const std::string table = ReadFile(process.folder / "cgroup").value_or("");
  for (const absl::string_view line : absl::StrSplit(table, '\n')) {
    // A line is NUMBER:CONTROLLERS:PATH, and that of cgroup v2 has no controllers.
    const std::vector<absl::string_view> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    const size_t named_at = fields[2].find(container.id);
    if (named_at == absl::string_view::npos) continue;
    // A container that manages cgroups itself may have moved its process further down.
    const std::string path(fields[2].substr(0, fields[2].find('/', named_at)));
    for (const absl::string_view controller : absl::StrSplit(fields[1], ',')) {
      if (controller == (setup.is_v2 ? "" : "cpuacct")) {
        process.cgroup.cpu = CpuTimeHierarchy(setup).string() + path;
      }
      if (controller == (setup.is_v2 ? "" : "memory")) {
        process.cgroup.memory = setup.memory.string() + path;
      }
    }
  }
  if (process.cgroup.cpu.empty() || process.cgroup.memory.empty()) return std::nullopt;
  return process;
}

std::optional<UsageReading> SumOfContainers(const std::vector<ContainerProcess>& processes,
                                            bool is_v2) {
  std::optional<UsageReading> sum;
  for (const ContainerProcess& process : processes) {
    std::optional<UsageReading> one = ReadCgroup(process.cgroup, is_v2);
    if (one && sum) {
      sum->cpu_micros += one->cpu_micros;
      sum->working_set_bytes += one->working_set_bytes;
      sum->cache_bytes += one->cache_bytes;
      sum->high_water_bytes = 0;  // The containers need not have peaked together.
    } else if (one) {
      sum = std::move(one);
    }
  }
  return sum;
}

std::optional<TrafficCounters> ReadTaskTraffic(const std::vector<ContainerProcess>& processes,
                                               MeasuredTask::Network network) {
  if (processes.empty() || network == MeasuredTask::Network::kOfHost) return std::nullopt;
  TrafficCounters traffic;
  for (const ContainerProcess& process : processes) {
    const std::vector<InterfaceCounters> interfaces = ReadInterfaceCounters(process.folder);
    for (const InterfaceCounters& interface : interfaces) {
      traffic.received_bytes += interface.received.bytes;
      traffic.sent_bytes += interface.sent.bytes;
    }
    if (network == MeasuredTask::Network::kShared && !interfaces.empty()) break;
  }
  return traffic;
}

}  // namespace

std::optional<UsageReading> ReadTaskCounters(const CgroupSetup& setup, const MeasuredTask& task,
                                             const fs::path& proc) {
  if (setup.memory.empty() || CpuTimeHierarchy(setup).empty()) return std::nullopt;
  std::vector<ContainerProcess> processes;
  for (const MeasuredTask::Container& container : task.running) {
    if (auto found = FindProcess(setup, container, proc)) processes.push_back(*std::move(found));
  }
  std::optional<UsageReading> reading =
      ReadCgroup({.cpu = CgroupFolder(setup, CpuTimeHierarchy(setup), task.id),
                  .memory = CgroupFolder(setup, setup.memory, task.id)},
                 setup.is_v2);
  if (!reading) reading = SumOfContainers(processes, setup.is_v2);
  if (!reading) return std::nullopt;
  reading->at = SinceBoot();
  reading->traffic = ReadTaskTraffic(processes, task.network);
  return reading;
}

}  // namespace berth::agent
