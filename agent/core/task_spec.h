#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "berth/agent/v1/messages.pb.h"

namespace berth::agent {

using ContainerDefinition = ::berth::v1::ContainerDefinition;
using NetworkBinding = ::berth::v1::NetworkBinding;
using TaskDefinition = ::berth::v1::TaskDefinition;

// What a task has to run. It never changes, so any thread may read it. Containers are identified by
// their index in the definition.
struct TaskSpec {
  const std::string& id() const { return assignment.task_id(); }
  int container_count() const { return definition->container_definitions_size(); }
  const ContainerDefinition& container(int index) const {
    return definition->container_definitions(index);
  }
  bool IsEssential(int index) const {
    return !container(index).has_essential() || container(index).essential();
  }
  std::optional<int> IndexOf(absl::string_view container_name) const;
  // Returns the ports of a container that must answer.
  std::vector<v1::Probe> ProbesOf(int index) const;
  // Returns the named volume that a volume of the definition stands for, or null.
  const v1::HostVolume* NamedVolumeFor(absl::string_view volume_name) const;
  // Returns the task's `ephemeralStorage`, or 0 if it has no limit.
  int64_t StorageLimitBytes() const {
    return int64_t{std::max(definition->ephemeral_storage().size_in_gib(), 0)} << 30;
  }
  // Returns a container's secrets, which may be empty. Only the work that Sandbox::Pull and
  // Sandbox::Create start may call it.
  const v1::ContainerSecrets& SecretsOf(int index) const {
    return secrets == nullptr ? v1::ContainerSecrets::default_instance()
                              : secrets->containers(index);
  }

  v1::Assignment assignment;
  std::shared_ptr<const TaskDefinition> definition;  // Never null.
  // The secrets are the only part that changes. They are never saved, so the server sends them
  // again for a task that is loaded from disk. They are set once, before the first pull or create.
  mutable std::shared_ptr<const v1::TaskSecrets> secrets;
};

// Whether `id` is safe to use in the name of a file or a container.
bool IsValidTaskId(absl::string_view id);

// Returns the ports that a container publishes on the host, with ranges expanded. A host port of 0
// means that the runtime chooses one.
std::vector<NetworkBinding> RequestedBindings(const TaskSpec& spec, int index);

}  // namespace berth::agent
