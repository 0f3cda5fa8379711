#pragma once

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

// What a task is to run. It never changes, so any thread may read it. Containers are known by their
// index in the definition.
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
  // Only for the work of Sandbox::Pull and Sandbox::Create. Empty for a container that has none.
  const v1::ContainerSecrets& SecretsOf(int index) const {
    return secrets == nullptr ? v1::ContainerSecrets::default_instance()
                              : secrets->containers(index);
  }

  v1::Assignment assignment;
  std::shared_ptr<const TaskDefinition> definition;  // Never null.
  // The one exception: these are not saved, so a task that is loaded gets them anew. They are set
  // once, before its first pull or creation.
  mutable std::shared_ptr<const v1::TaskSecrets> secrets;
};

// Whether `id` is fit to be part of the name of a file or a container.
bool IsValidTaskId(absl::string_view id);

// The ports that a container publishes on the host, with ranges written out. A host port of 0 is
// for the runtime to choose.
std::vector<NetworkBinding> RequestedBindings(const TaskSpec& spec, int index);

}  // namespace berth::agent
