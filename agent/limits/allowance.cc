#include "agent/limits/allowance.h"

#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <algorithm>
#include <numeric>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "base/files.h"
#include "protocol/cpu_units.h"

namespace berth::agent {
namespace {

constexpr int64_t kMaxDefaultProcesses = 65'536;
constexpr int64_t kMaxOpenFiles = 1 << 20;
// These limits are the kernel's.
constexpr int64_t kMinCpuQuotaMicros = 1000;
constexpr int64_t kMinCpuShares = 2;
constexpr int64_t kMaxCpuShares = 262144;

int64_t NumberIn(const std::string& text) {
  int32_t number = 0;
  return absl::SimpleAtoi(text, &number) ? number : 0;
}

int64_t QuotaFor(int64_t cpu_units) {
  if (cpu_units <= 0) return 0;
  return std::max(cpu_units * kCpuPeriodMicros / kCpuUnitsPerVcpu, kMinCpuQuotaMicros);
}

int64_t SumOf(const std::vector<int64_t>& sizes) { return std::reduce(sizes.begin(), sizes.end()); }

// Sizes of 0 share equally what the others leave of `total`, but get at least `least` each.
std::vector<int64_t> FillSizes(std::vector<int64_t> sizes, int64_t total, int64_t least) {
  const int64_t unset = std::max<int64_t>(std::ranges::count(sizes, 0), 1);
  const int64_t each = std::max((total - SumOf(sizes)) / unset, least);
  std::ranges::replace(sizes, int64_t{0}, each);
  return sizes;
}

std::vector<int64_t> CpuOfContainers(const TaskSpec& spec) {
  std::vector<int64_t> units;
  for (const ContainerDefinition& container : spec.definition->container_definitions()) {
    units.push_back(container.cpu());
  }
  return units;
}

std::vector<int64_t> CpuSharesOf(const TaskSpec& spec) {
  return FillSizes(CpuOfContainers(spec), NumberIn(spec.definition->cpu()), kMinCpuShares);
}

// Divides `total` in proportion to `sizes`. A container without a size gets at least a quarter of
// an equal part, since it could not run on the nothing that the others may leave.
int64_t PartOf(int64_t total, std::vector<int64_t> sizes, int index) {
  if (total == 0) return 0;
  const int64_t least = std::max<int64_t>(total / (4 * std::ssize(sizes)), 1);
  sizes = FillSizes(std::move(sizes), total, least);
  return std::max<int64_t>(total * sizes[index] / SumOf(sizes), 1);
}

}  // namespace

Allowance AllowanceOfTask(const TaskSpec& spec, int64_t max_processes) {
  Allowance task{.cpu_shares = std::clamp(SumOf(CpuSharesOf(spec)), kMinCpuShares, kMaxCpuShares),
                 .cpu_quota_micros = QuotaFor(NumberIn(spec.definition->cpu())),
                 .memory_mib = NumberIn(spec.definition->memory()),
                 .processes = max_processes};
  for (const ContainerDefinition& container : spec.definition->container_definitions()) {
    task.swap_mib += container.linux_parameters().max_swap();
  }
  return task;
}

Allowance AllowanceOfContainer(const TaskSpec& spec, int index, int64_t max_processes) {
  const ContainerDefinition& container = spec.container(index);
  Allowance own = AllowanceOfTask(spec, max_processes);
  own.cpu_shares = std::clamp(CpuSharesOf(spec)[index], kMinCpuShares, kMaxCpuShares);
  own.swap_mib = container.linux_parameters().max_swap();
  if (container.memory() > 0 && (own.memory_mib == 0 || container.memory() < own.memory_mib)) {
    own.memory_mib = container.memory();
  }
  return own;
}

Allowance DividedAllowance(const TaskSpec& spec, int index, int64_t max_processes) {
  Allowance own = AllowanceOfContainer(spec, index, max_processes);
  own.cpu_quota_micros =
      QuotaFor(PartOf(NumberIn(spec.definition->cpu()), CpuOfContainers(spec), index));
  own.processes = PartOf(max_processes, std::vector<int64_t>(spec.container_count()), index);
  if (!HasTaskMemory(spec)) return own;
  std::vector<int64_t> memory;
  for (const ContainerDefinition& container : spec.definition->container_definitions()) {
    memory.push_back(container.memory() > 0 ? container.memory() : container.memory_reservation());
  }
  own.memory_mib =
      std::min(own.memory_mib, PartOf(NumberIn(spec.definition->memory()), memory, index));
  return own;
}

bool HasTaskMemory(const TaskSpec& spec) { return NumberIn(spec.definition->memory()) > 0; }

int64_t DefaultMaxProcesses() {
  int64_t most = kMaxDefaultProcesses;
  for (const char* file : {"/proc/sys/kernel/pid_max", "/proc/sys/kernel/threads-max"}) {
    const int64_t kernels = NumberIn(ReadFile(file).value_or(""));
    if (kernels > 0) most = std::min(most, kernels / 4);
  }
  return most;
}

int64_t MostOpenFiles(bool engine_is_rootless) {
  const int64_t kernels = NumberIn(ReadFile("/proc/sys/fs/nr_open").value_or(""));
  const int64_t wanted = kernels > 0 ? std::min(kernels, kMaxOpenFiles) : kMaxOpenFiles;
  if (!engine_is_rootless && prctl(PR_CAPBSET_READ, CAP_SYS_RESOURCE) == 1) return wanted;
  // Such an engine may be unable to raise its own limit, which is likely to be the agent's too.
  rlimit own{};
  return getrlimit(RLIMIT_NOFILE, &own) == 0
             ? static_cast<int64_t>(std::min<rlim_t>(own.rlim_max, wanted))
             : 0;
}

}  // namespace berth::agent
