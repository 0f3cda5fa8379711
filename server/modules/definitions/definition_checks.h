#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "base/status.h"
#include "berth/v1/task_definition.pb.h"
#include "server/rpc/field_rules.h"

// The individual checks behind definition_rules.h. Each returns InvalidParameter, because overrides
// share some of them. NormalizeDefinition changes the exception to ClientException.
namespace berth::definitions {

// Each limit is higher than ECS's own, which the comment beside it gives.
inline constexpr size_t kMaxDefinitionBytes = 256 << 10;  // 64 KiB.
inline constexpr size_t kMaxOverridesBytes = 32 << 10;    // 8 KiB.
inline constexpr int kMaxContainers = 32;                 // 10.
inline constexpr int32_t kMaxCpuUnits = 1024 * 1024;      // 192 vCPUs.
inline constexpr int32_t kMaxMemoryMib = 32 << 20;        // What the largest instance has.

inline std::string ContainerPath(int index) { return EntryPath("containerDefinitions", index); }

inline bool IsForWindows(const v1::TaskDefinition& definition) {
  return absl::StartsWith(definition.runtime_platform().operating_system_family(), "WINDOWS");
}

// definition_containers.cc

absl::Status CheckPresent(absl::string_view field, absl::string_view text);
// Returns the index of the container called `name`, or an error that lists the names.
absl::StatusOr<int> FindContainer(absl::string_view field, absl::string_view name,
                                  const v1::TaskDefinition& definition);
absl::Status CheckEnvironment(absl::string_view field, const Repeated<v1::KeyValuePair>& variables);
// Checks that a path is absolute. A definition for Windows never runs, so any path passes there.
absl::Status CheckPath(absl::string_view field, absl::string_view path,
                       const v1::TaskDefinition& definition);
// Checks names, images, processes, health checks and Linux settings. The checks below assume that
// the names are valid.
absl::Status CheckContainers(const v1::TaskDefinition& definition);

// definition_sizes.cc

// Checks a task's cpu and memory, either of which may be empty, and rewrites them as plain numbers.
absl::Status NormalizeTaskCpu(absl::string_view field, std::string& cpu);
absl::Status NormalizeTaskMemory(absl::string_view field, std::string& memory);
// Checks the CPU, memory and devices of each container, and their sums against the task's
// normalised size. An error names container `i` by `container_paths[i]`, and puts `task_prefix`
// before the task's own fields.
absl::Status CheckSizes(const v1::TaskDefinition& definition, absl::string_view task_prefix,
                        const std::vector<std::string>& container_paths);

// definition_network.cc

// Checks a name for /etc/hosts or /etc/resolv.conf, where a space or a line break would add
// entries.
absl::Status CheckDomain(absl::string_view field, absl::string_view name);
// Checks ports, names, addresses and what the network mode forbids. Defaults must be filled in.
absl::Status CheckNetworking(const v1::TaskDefinition& definition);

// definition_references.cc

// Counts the sources that a volume names, such as a host path or EFS. A scratch volume has none.
int CountVolumeSources(const v1::Volume& volume);
// Checks the volumes, and the mounts that name them.
absl::Status CheckVolumes(const v1::TaskDefinition& definition);
// Checks dependsOn, links and volumesFrom, which together order the containers. Defaults must be
// filled in.
absl::Status CheckStartOrder(const v1::TaskDefinition& definition);

}  // namespace berth::definitions
