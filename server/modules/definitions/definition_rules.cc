#include "server/modules/definitions/definition_rules.h"

#include <algorithm>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "base/text.h"
#include "protocol/overrides.h"
#include "scheduler/placement/query/query.h"
#include "server/modules/definitions/definition_checks.h"
#include "server/rpc/errors.h"
#include "server/rpc/field_rules.h"

namespace berth::definitions {
namespace {

constexpr int kMaxPlacementConstraints = 10;

absl::Status CheckBytes(absl::string_view field, size_t bytes, size_t max_bytes) {
  if (bytes <= max_bytes) return absl::OkStatus();
  return InvalidParameter(field, Counted(bytes, "byte"), " is over the limit of ", max_bytes >> 10,
                          " KiB; move large values into the image or a volume");
}

// The two messages share their field numbers, so a field added to both is copied automatically.
absl::StatusOr<v1::TaskDefinition> CopyToDefinition(
    const v1::RegisterTaskDefinitionRequest& request) {
  v1::RegisterTaskDefinitionRequest known = request;
  // An unknown field of the request, such as number 31, could be read back as the revision.
  known.DiscardUnknownFields();
  known.clear_tags();
  v1::TaskDefinition definition;
  if (!definition.ParseFromString(known.SerializeAsString())) {
    return InvalidParameter("taskDefinition", "holds text that is not UTF-8; save it as UTF-8");
  }
  return definition;
}

void AddDefaults(absl::string_view network_mode, v1::ContainerDefinition& container) {
  if (!container.has_essential()) container.set_essential(true);
  const bool ports_are_direct = network_mode == "host" || network_mode == "awsvpc";
  for (v1::PortMapping& mapping : *container.mutable_port_mappings()) {
    if (mapping.protocol().empty()) mapping.set_protocol("tcp");
    if (mapping.container_port_range().empty() && mapping.host_port() == 0) {
      mapping.set_host_port(ports_are_direct ? mapping.container_port() : 0);
    }
  }
  if (container.has_health_check()) {
    v1::HealthCheck& check = *container.mutable_health_check();
    if (!check.has_interval()) check.set_interval(30);
    if (!check.has_timeout()) check.set_timeout(5);
    if (!check.has_retries()) check.set_retries(3);
  }
}

// Adds the launch types that ECS would list, and any other that was asked for. Berth runs them all.
void AddCompatibilities(v1::TaskDefinition& definition) {
  const bool awsvpc = definition.network_mode() == "awsvpc";
  const bool sized = !definition.cpu().empty() && !definition.memory().empty();
  const auto add_if = [&](bool suits, const char* type) {
    const auto& asked = definition.requires_compatibilities();
    if (suits || std::find(asked.begin(), asked.end(), type) != asked.end()) {
      definition.add_compatibilities(type);
    }
  };
  add_if(!awsvpc, "EXTERNAL");
  add_if(true, "EC2");
  add_if(awsvpc && sized, "FARGATE");
  add_if(false, "MANAGED_INSTANCES");
}

void AddDefaults(v1::TaskDefinition& definition) {
  for (v1::ContainerDefinition& container : *definition.mutable_container_definitions()) {
    AddDefaults(definition.network_mode(), container);
  }
  for (v1::Volume& volume : *definition.mutable_volumes()) {
    if (CountVolumeSources(volume) == 0) volume.mutable_host();
  }
  AddCompatibilities(definition);
}

absl::Status CheckConstraint(const std::string& path, const v1::PlacementConstraint& constraint) {
  if (constraint.type() != "memberOf") {
    return InvalidParameter(path + ".type", Quote(constraint.type()),
                            " is not valid in a task definition; use memberOf here, and give "
                            "distinctInstance when you run the task");
  }
  const absl::StatusOr<Query> query = Query::Parse(constraint.expression());
  if (query.ok()) return absl::OkStatus();
  return InvalidParameter(path + ".expression", Quote(constraint.expression()), ": ",
                          query.status().message());
}

absl::Status CheckPlatform(const v1::TaskDefinition& definition) {
  const std::string& system = definition.runtime_platform().operating_system_family();
  if (system.empty() || system == "LINUX" || IsForWindows(definition)) return absl::OkStatus();
  return InvalidParameter("runtimePlatform.operatingSystemFamily", Quote(system),
                          " is not valid; use LINUX");
}

std::vector<std::string> ContainerPaths(const v1::TaskDefinition& definition) {
  std::vector<std::string> paths;
  for (int i = 0; i < definition.container_definitions_size(); ++i) {
    paths.push_back(ContainerPath(i));
  }
  return paths;
}

absl::StatusOr<v1::TaskDefinition> Normalize(const v1::RegisterTaskDefinitionRequest& request) {
  RETURN_IF_ERROR(CheckBytes("taskDefinition", request.ByteSizeLong(), kMaxDefinitionBytes));
  RETURN_IF_ERROR(CheckStrings(request));
  RETURN_IF_ERROR(CheckName("family", request.family()));
  RETURN_IF_ERROR(
      CheckCount("containerDefinitions", request.container_definitions_size(), 1, kMaxContainers));
  RETURN_IF_ERROR(CheckCount("placementConstraints", request.placement_constraints_size(), 0,
                             kMaxPlacementConstraints));

  ASSIGN_OR_RETURN(v1::TaskDefinition definition, CopyToDefinition(request));
  RETURN_IF_ERROR(NormalizeTaskCpu("cpu", *definition.mutable_cpu()));
  RETURN_IF_ERROR(NormalizeTaskMemory("memory", *definition.mutable_memory()));
  AddDefaults(definition);

  RETURN_IF_ERROR(CheckPlatform(definition));
  RETURN_IF_ERROR(CheckContainers(definition));
  RETURN_IF_ERROR(CheckSizes(definition, "", ContainerPaths(definition)));
  RETURN_IF_ERROR(CheckNetworking(definition));
  RETURN_IF_ERROR(CheckVolumes(definition));
  RETURN_IF_ERROR(CheckStartOrder(definition));
  RETURN_IF_ERROR(
      CheckEach("placementConstraints", definition.placement_constraints(), CheckConstraint));
  if (definition.has_proxy_configuration()) {
    RETURN_IF_ERROR(FindContainer("proxyConfiguration.containerName",
                                  definition.proxy_configuration().container_name(), definition)
                        .status());
  }
  return definition;
}

absl::Status CheckContainerOverride(const std::string& path, const v1::ContainerOverride& changes) {
  if (!changes.environment_files().empty()) {
    return InvalidParameter(path + ".environmentFiles",
                            "Berth cannot read files from S3; give the variables in environment");
  }
  RETURN_IF_ERROR(CheckEnvironment(path + ".environment", changes.environment()));
  return CheckEach(path + ".resourceRequirements", changes.resource_requirements(),
                   [](const std::string& entry, const v1::ResourceRequirement& requirement) {
                     if (requirement.type() == "GPU") return absl::OkStatus();
                     return InvalidParameter(entry + ".type", Quote(requirement.type()),
                                             " is not a device that Berth assigns; use GPU");
                   });
}

bool ChangesSizes(const v1::TaskOverride& overrides) {
  const auto& containers = overrides.container_overrides();
  return !overrides.cpu().empty() || !overrides.memory().empty() ||
         std::any_of(containers.begin(), containers.end(), [](const v1::ContainerOverride& each) {
           return each.has_cpu() || each.has_memory() || each.has_memory_reservation() ||
                  !each.resource_requirements().empty();
         });
}

}  // namespace

absl::StatusOr<v1::TaskDefinition> NormalizeDefinition(
    const v1::RegisterTaskDefinitionRequest& request) {
  absl::StatusOr<v1::TaskDefinition> definition = Normalize(request);
  if (!definition.ok()) return InvalidDefinition(definition.status());
  RETURN_IF_ERROR(CheckTags("tags", request.tags()));
  return definition;
}

absl::StatusOr<v1::TaskOverride> NormalizeOverrides(const v1::TaskDefinition& definition,
                                                    const v1::TaskOverride& overrides) {
  const size_t bytes = overrides.ByteSizeLong();
  if (bytes == 0) return overrides;
  RETURN_IF_ERROR(CheckBytes("overrides", bytes, kMaxOverridesBytes));
  if (!overrides.inference_accelerator_overrides().empty()) {
    return InvalidParameter("overrides.inferenceAcceleratorOverrides",
                            "Berth has no Elastic Inference devices; ask for a GPU instead");
  }
  v1::TaskOverride result = overrides;
  RETURN_IF_ERROR(NormalizeTaskCpu("overrides.cpu", *result.mutable_cpu()));
  RETURN_IF_ERROR(NormalizeTaskMemory("overrides.memory", *result.mutable_memory()));

  std::vector<std::string> container_paths = ContainerPaths(definition);
  absl::flat_hash_set<int> overridden;
  RETURN_IF_ERROR(
      CheckEach("overrides.containerOverrides", result.container_overrides(),
                [&](const std::string& path, const v1::ContainerOverride& changes) -> absl::Status {
                  ASSIGN_OR_RETURN(const int index,
                                   FindContainer(path + ".name", changes.name(), definition));
                  if (!overridden.insert(index).second) {
                    return InvalidParameter(path + ".name", Quote(changes.name()),
                                            " is overridden twice; merge the two entries");
                  }
                  container_paths[index] = path;
                  return CheckContainerOverride(path, changes);
                }));
  if (ChangesSizes(result)) {
    RETURN_IF_ERROR(CheckSizes(ApplyOverrides(definition, result), "overrides.", container_paths));
  }
  return result;
}

}  // namespace berth::definitions
