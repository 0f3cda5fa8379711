#include "protocol/overrides.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "base/check.h"

namespace berth {
namespace {

// A replaced variable keeps its place, and a new one goes last.
void ApplyEnvironment(const v1::ContainerOverride& changes, v1::ContainerDefinition& container) {
  if (changes.environment().empty()) return;
  // If two variables have one name, the later one takes effect, so that is the one to replace.
  absl::flat_hash_map<absl::string_view, v1::KeyValuePair*> by_name;
  for (v1::KeyValuePair& variable : *container.mutable_environment()) {
    by_name[variable.name()] = &variable;
  }
  for (const v1::KeyValuePair& change : changes.environment()) {
    v1::KeyValuePair*& variable = by_name[change.name()];
    if (variable == nullptr) {
      variable = container.add_environment();
      variable->set_name(change.name());
    }
    variable->set_value(change.value());
  }
}

void ApplyGpus(const v1::ContainerOverride& changes, v1::ContainerDefinition& container) {
  if (changes.resource_requirements().empty()) return;
  auto& requirements = *container.mutable_resource_requirements();
  const auto is_gpu = [](const v1::ResourceRequirement& each) { return each.type() == "GPU"; };
  requirements.erase(std::remove_if(requirements.begin(), requirements.end(), is_gpu),
                     requirements.end());
  requirements.MergeFrom(changes.resource_requirements());
}

void Apply(const v1::ContainerOverride& changes, v1::ContainerDefinition& container) {
  if (!changes.command().empty()) *container.mutable_command() = changes.command();
  if (changes.has_cpu()) container.set_cpu(changes.cpu());
  if (changes.has_memory()) container.set_memory(changes.memory());
  if (changes.has_memory_reservation()) {
    container.set_memory_reservation(changes.memory_reservation());
  }
  ApplyEnvironment(changes, container);
  ApplyGpus(changes, container);
}

}  // namespace

v1::TaskDefinition ApplyOverrides(const v1::TaskDefinition& definition,
                                  const v1::TaskOverride& overrides) {
  v1::TaskDefinition result = definition;
  if (!overrides.cpu().empty()) result.set_cpu(overrides.cpu());
  if (!overrides.memory().empty()) result.set_memory(overrides.memory());
  if (!overrides.task_role_arn().empty()) result.set_task_role_arn(overrides.task_role_arn());
  if (!overrides.execution_role_arn().empty()) {
    result.set_execution_role_arn(overrides.execution_role_arn());
  }
  if (overrides.has_ephemeral_storage()) {
    *result.mutable_ephemeral_storage() = overrides.ephemeral_storage();
  }
  auto& containers = *result.mutable_container_definitions();
  for (const v1::ContainerOverride& changes : overrides.container_overrides()) {
    const auto container = std::find_if(
        containers.begin(), containers.end(),
        [&](const v1::ContainerDefinition& each) { return each.name() == changes.name(); });
    BERTH_CHECK(container != containers.end());
    Apply(changes, *container);
  }
  return result;
}

bool OverridesApplyTo(const v1::TaskDefinition& definition, const v1::TaskOverride& overrides) {
  return std::ranges::all_of(overrides.container_overrides(), [&](const auto& changes) {
    return std::ranges::count(definition.container_definitions(), changes.name(),
                              &v1::ContainerDefinition::name) > 0;
  });
}

}  // namespace berth
