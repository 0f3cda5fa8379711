#include "agent/core/task_spec.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"

namespace berth::agent {
namespace {

constexpr size_t kMaxTaskIdLength = 64;
constexpr int kMaxPort = 65535;

// The first and the last container port of a mapping.
std::pair<int, int> PortsOf(const ::berth::v1::PortMapping& mapping) {
  const std::pair<absl::string_view, absl::string_view> ends =
      absl::StrSplit(mapping.container_port_range(), '-');
  int first = 0;
  int last = 0;
  if (absl::SimpleAtoi(ends.first, &first) && absl::SimpleAtoi(ends.second, &last)) {
    return {first, last};
  }
  return {mapping.container_port(), mapping.container_port()};
}

}  // namespace

std::optional<int> TaskSpec::IndexOf(absl::string_view container_name) const {
  for (int index = 0; index < container_count(); ++index) {
    if (container(index).name() == container_name) return index;
  }
  return std::nullopt;
}

std::vector<v1::Probe> TaskSpec::ProbesOf(int index) const {
  std::vector<v1::Probe> probes;
  for (const v1::Probe& probe : assignment.probes()) {
    if (probe.container() == container(index).name()) probes.push_back(probe);
  }
  return probes;
}

const v1::HostVolume* TaskSpec::NamedVolumeFor(absl::string_view volume_name) const {
  for (const v1::VolumeMount& mount : assignment.volumes()) {
    if (mount.volume() == volume_name) return &mount.source();
  }
  return nullptr;
}

bool IsValidTaskId(absl::string_view id) {
  return !id.empty() && id.size() <= kMaxTaskIdLength &&
         std::all_of(id.begin(), id.end(), [](char c) { return absl::ascii_isalnum(c); });
}

std::vector<NetworkBinding> RequestedBindings(const TaskSpec& spec, int index) {
  const std::string& mode = spec.definition->network_mode();
  std::vector<NetworkBinding> bindings;
  if (mode == "awsvpc" || mode == "none" || spec.container(index).disable_networking()) {
    return bindings;
  }
  for (const auto& mapping : spec.container(index).port_mappings()) {
    const auto [first, last] = PortsOf(mapping);
    for (int port = std::max(first, 1); port <= std::min(last, kMaxPort); ++port) {
      NetworkBinding& binding = bindings.emplace_back();
      binding.set_bind_ip("0.0.0.0");
      binding.set_container_port(port);
      binding.set_host_port(mode == "host" ? port : mapping.host_port());
      binding.set_protocol(mapping.protocol().empty() ? "tcp" : mapping.protocol());
    }
  }
  return bindings;
}

}  // namespace berth::agent
