#include "model/instance.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/check.h"

namespace berth {
namespace {

constexpr size_t kMaxAttributeBytes = 128;

void Adjust(absl::btree_map<std::string, int32_t>& counts, const std::string& key, int32_t change) {
  const auto entry = counts.try_emplace(key).first;
  entry->second += change;
  BERTH_CHECK(entry->second >= 0);
  if (entry->second == 0) counts.erase(entry);
}

void Adjust(absl::btree_multiset<HostPort>& ports, HostPort port, int32_t sign) {
  if (sign > 0) {
    ports.insert(port);
  } else {
    ports.erase(ports.find(port));
  }
}

int32_t CountOf(const absl::btree_map<std::string, int32_t>& counts, absl::string_view key) {
  if (counts.empty()) return 0;
  const auto found = counts.find(key);
  return found == counts.end() ? 0 : found->second;
}

void AdjustAmounts(Usage& usage, const TaskTemplate& task_template, const Placement& placement,
                   int32_t sign) {
  usage.resources.Add(ResourcesTaken(task_template.reservation, placement), sign);
  for (const GpuGrant& grant : placement.gpus) {
    Adjust(usage.gpu_milli, grant.gpu_id, sign * grant.milli);
  }
  Adjust(usage.groups, task_template.record.group(), sign);
}

bool HasLocalAddress(const Placement& placement) {
  return placement.interface && placement.interface->host_local;
}

}  // namespace

bool IsAttributeName(absl::string_view name) {
  return !name.empty() && name.size() <= kMaxAttributeBytes &&
         std::ranges::all_of(
             name, [](char c) { return absl::ascii_isalnum(c) || absl::StrContains("-_./\\", c); });
}

bool IsAttributeValue(absl::string_view value) {
  return value.size() <= kMaxAttributeBytes && absl::StripAsciiWhitespace(value) == value &&
         std::ranges::all_of(value, absl::ascii_isprint);
}

std::optional<absl::string_view> AttributeClass::Find(absl::string_view name) const {
  const auto found = values.find(name);
  if (found == values.end()) return std::nullopt;
  return found->second;
}

Resources ResourcesTaken(const Reservation& reservation, const Placement& placement) {
  Resources taken = reservation.resources;
  taken[Resource::kGpu] = 0;
  for (const GpuGrant& grant : placement.gpus) taken[Resource::kGpu] += grant.milli;
  return taken;
}

Resources ResourcesTaken(const UnknownTask& task) {
  Resources taken = ReadScalarResources(task.reservation());
  for (const store::v1::GpuGrant& grant : task.gpus()) taken[Resource::kGpu] += grant.milli();
  return taken;
}

std::vector<HostPort> DynamicPortsOf(const Task& task) {
  std::vector<HostPort> ports;
  if (!task.placement || task.placement->interface) return ports;
  for (const agent::v1::ContainerStatus& container : task.containers) {
    for (const v1::NetworkBinding& binding : container.bindings()) {
      const HostPort port =
          PortNumber(binding.host_port()) + (binding.protocol() == "udp" ? kUdp : 0);
      if (binding.host_port() > 0 &&
          !std::ranges::binary_search(task.task_template->reservation.ports, port))
        ports.push_back(port);
    }
  }
  return ports;
}

void Usage::CountDynamicPorts(const Task& task, int32_t sign) {
  for (const HostPort port : DynamicPortsOf(task)) Adjust(dynamic_ports, port, sign);
}

void Usage::Add(const TaskTemplate& task_template, const Placement& placement) {
  AdjustAmounts(*this, task_template, placement, +1);
  ports.insert(task_template.reservation.ports.begin(), task_template.reservation.ports.end());
  if (HasLocalAddress(placement)) local_addresses.Take(placement.interface->address);
}

void Usage::Remove(const TaskTemplate& task_template, const Placement& placement) {
  AdjustAmounts(*this, task_template, placement, -1);
  for (const HostPort port : task_template.reservation.ports) ports.erase(ports.find(port));
  if (HasLocalAddress(placement)) local_addresses.Release(placement.interface->address);
}

void Usage::Count(const UnknownTask& task, int32_t sign) {
  resources.Add(ResourcesTaken(task), sign);
  for (const store::v1::GpuGrant& grant : task.gpus()) {
    Adjust(gpu_milli, grant.gpu_id(), sign * grant.milli());
  }
  for (const HostPort port : task.reservation().ports()) Adjust(ports, port, sign);
  if (!task.host_local()) return;
  sign > 0 ? local_addresses.Take(task.address()) : local_addresses.Release(task.address());
}

int32_t Usage::GpuMilli(absl::string_view gpu_id) const { return CountOf(gpu_milli, gpu_id); }

int32_t Usage::TasksOfGroup(absl::string_view group) const { return CountOf(groups, group); }

int32_t Usage::TasksOfCohort(absl::string_view cohort) const { return CountOf(cohorts, cohort); }

void Usage::CountWanted(const TaskTemplate& task_template, int32_t sign) {
  Adjust(cohorts, task_template.cohort(), sign);
  if (task_template.in_service()) of_services.Add(task_template.reservation.resources, sign);
  if (task_template.daemon()) of_daemons.Add(task_template.reservation.resources, sign);
}

const Gpu* Instance::FindGpu(absl::string_view gpu_id) const {
  const auto found = std::ranges::find_if(gpus, [&](const Gpu& gpu) { return gpu.id == gpu_id; });
  return found == gpus.end() ? nullptr : &*found;
}

int32_t Instance::GpusInService() const {
  return static_cast<int32_t>(std::ranges::count_if(gpus, &Gpu::in_service));
}

bool Instance::HasWork() const {
  return MayHaveUnknownWork() || has_unstored_output ||
         std::ranges::any_of(
             tasks, [](const auto& entry) { return !entry.second->task_template->daemon(); });
}

bool Instance::IsAccountedFor() const {
  return !unaccounted && std::ranges::none_of(unknown_tasks, [](const auto& entry) {
    return entry.second.family().empty();
  });
}

Attributes MergedAttributes(const Instance& instance) {
  Attributes merged = instance.custom_attributes;
  merged.insert(instance.agent_attributes.begin(), instance.agent_attributes.end());
  return merged;
}

}  // namespace berth
