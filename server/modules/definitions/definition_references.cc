#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "server/modules/definitions/definition_checks.h"
#include "server/rpc/errors.h"
#include "server/rpc/field_rules.h"

namespace berth::definitions {
namespace {

using Names = absl::flat_hash_set<absl::string_view>;

absl::Status CheckVolume(const std::string& path, const v1::Volume& volume,
                         const v1::TaskDefinition& definition) {
  RETURN_IF_ERROR(CheckName(path + ".name", volume.name()));
  if (CountVolumeSources(volume) > 1) {
    return InvalidParameter(path, Quote(volume.name()),
                            " has more than one source; keep one of host, configuredAtLaunch and "
                            "the volume configurations");
  }
  const v1::DockerVolumeConfiguration& docker = volume.docker_volume_configuration();
  if (docker.autoprovision() && docker.scope() != "shared") {
    return InvalidParameter(path + ".dockerVolumeConfiguration.autoprovision",
                            "is only for shared volumes; set scope to shared, or leave it out");
  }
  if (volume.has_efs_volume_configuration()) {
    return CheckPresent(path + ".efsVolumeConfiguration.fileSystemId",
                        volume.efs_volume_configuration().file_system_id());
  }
  if (volume.host().source_path().empty()) return absl::OkStatus();
  return CheckPath(path + ".host.sourcePath", volume.host().source_path(), definition);
}

absl::Status CheckMounts(const std::string& path, const v1::ContainerDefinition& container,
                         const Names& volumes, const v1::TaskDefinition& definition) {
  absl::flat_hash_set<std::string> targets;
  const auto check_target = [&](const std::string& entry, const auto& mount) {
    const std::string field = entry + ".containerPath";
    const std::string& target = mount.container_path();
    RETURN_IF_ERROR(CheckPath(field, target, definition));
    const std::string plain = absl::StrJoin(absl::StrSplit(target, '/', absl::SkipEmpty()), "/");
    if (plain.empty()) {
      return InvalidParameter(field, Quote(target), " would hide the image; mount below the root");
    }
    if (targets.insert(plain).second) return absl::OkStatus();
    return InvalidParameter(field, Quote(target), " already has a mount; use another path");
  };
  RETURN_IF_ERROR(CheckEach(path + ".mountPoints", container.mount_points(),
                            [&](const std::string& entry, const v1::MountPoint& mount) {
                              if (volumes.contains(mount.source_volume())) {
                                return check_target(entry, mount);
                              }
                              return InvalidParameter(
                                  entry + ".sourceVolume", Quote(mount.source_volume()),
                                  " is not a volume of the task; add it to volumes");
                            }));
  return CheckEach(path + ".linuxParameters.tmpfs", container.linux_parameters().tmpfs(),
                   check_target);
}

absl::Status CheckCondition(const std::string& field, const std::string& condition,
                            const v1::ContainerDefinition& awaited) {
  if (condition.empty()) {
    return InvalidParameter(field, "is required; use START, COMPLETE, SUCCESS or HEALTHY");
  }
  if (condition == "HEALTHY" && !awaited.has_health_check()) {
    return InvalidParameter(field, "HEALTHY needs a healthCheck, and ", Quote(awaited.name()),
                            " has none; add one, or wait for START");
  }
  if ((condition == "COMPLETE" || condition == "SUCCESS") && awaited.essential()) {
    return InvalidParameter(field, condition, " waits for ", Quote(awaited.name()),
                            " to exit, which would end the task; set its essential to false");
  }
  return absl::OkStatus();
}

// The graph of which containers wait for which. It refuses an edge that would close a cycle.
class StartOrder {
 public:
  explicit StartOrder(const v1::TaskDefinition& definition)
      : definition_(definition), awaited_by_(definition.container_definitions_size()) {}

  // Adds an edge from `waiter`, and returns the container that it waits for.
  absl::StatusOr<const v1::ContainerDefinition*> Add(const std::string& field, int waiter,
                                                     absl::string_view awaited_name) {
    ASSIGN_OR_RETURN(const int awaited, FindContainer(field, awaited_name, definition_));
    std::vector<int>& edges = awaited_by_[waiter];
    if (std::ranges::find(edges, awaited) == edges.end()) {
      std::vector<bool> visited(awaited_by_.size());
      std::vector<absl::string_view> cycle = {NameOf(waiter)};
      if (FindPath(awaited, waiter, visited, cycle)) {
        return InvalidParameter(field, "the containers would wait for ever (",
                                absl::StrJoin(cycle, " -> "),
                                "); remove one of these dependsOn, links or volumesFrom entries");
      }
      edges.push_back(awaited);
    }
    return &definition_.container_definitions(awaited);
  }

 private:
  // If `from` waits for `to`, however indirectly, appends the names on the way to `path`.
  bool FindPath(int from, int to, std::vector<bool>& visited,
                std::vector<absl::string_view>& path) const {
    if (visited[from]) return false;
    visited[from] = true;
    path.push_back(NameOf(from));
    if (from == to) return true;
    for (const int next : awaited_by_[from]) {
      if (FindPath(next, to, visited, path)) return true;
    }
    path.pop_back();
    return false;
  }

  absl::string_view NameOf(int index) const {
    return definition_.container_definitions(index).name();
  }

  const v1::TaskDefinition& definition_;
  std::vector<std::vector<int>> awaited_by_;
};

absl::Status AddToOrder(int index, const v1::ContainerDefinition& container, StartOrder& order) {
  const auto add_dependency = [&](const std::string& path,
                                  const v1::ContainerDependency& dependency) -> absl::Status {
    ASSIGN_OR_RETURN(const v1::ContainerDefinition* awaited,
                     order.Add(path + ".containerName", index, dependency.container_name()));
    return CheckCondition(path + ".condition", dependency.condition(), *awaited);
  };
  Names aliases;
  const auto add_link = [&](const std::string& path, absl::string_view link) {
    const size_t colon = link.find(':');
    RETURN_IF_ERROR(order.Add(path, index, link.substr(0, colon)).status());
    const absl::string_view alias = colon == link.npos ? link : link.substr(colon + 1);
    RETURN_IF_ERROR(CheckDomain(path, alias));
    if (aliases.insert(alias).second) return absl::OkStatus();
    return InvalidParameter(path, Quote(alias), " names two links; give one another alias");
  };
  const auto add_volumes = [&](const std::string& path, const v1::VolumeFrom& from) {
    return order.Add(path + ".sourceContainer", index, from.source_container()).status();
  };
  const std::string path = ContainerPath(index);
  RETURN_IF_ERROR(CheckEach(path + ".dependsOn", container.depends_on(), add_dependency));
  RETURN_IF_ERROR(CheckEach(path + ".links", container.links(), add_link));
  return CheckEach(path + ".volumesFrom", container.volumes_from(), add_volumes);
}

}  // namespace

int CountVolumeSources(const v1::Volume& volume) {
  const bool sources[] = {
      !volume.host().source_path().empty(),
      volume.has_docker_volume_configuration(),
      volume.has_efs_volume_configuration(),
      volume.has_s3files_volume_configuration(),
      volume.has_fsx_windows_file_server_volume_configuration(),
      volume.configured_at_launch(),
  };
  return static_cast<int>(std::ranges::count(sources, true));
}

absl::Status CheckVolumes(const v1::TaskDefinition& definition) {
  Names names;
  RETURN_IF_ERROR(CheckEach("volumes", definition.volumes(),
                            [&](const std::string& path, const v1::Volume& volume) {
                              RETURN_IF_ERROR(CheckVolume(path, volume, definition));
                              if (names.insert(volume.name()).second) return absl::OkStatus();
                              return InvalidParameter(path + ".name", Quote(volume.name()),
                                                      " names two volumes; rename one");
                            }));
  return CheckEach("containerDefinitions", definition.container_definitions(),
                   [&](const std::string& path, const v1::ContainerDefinition& container) {
                     return CheckMounts(path, container, names, definition);
                   });
}

absl::Status CheckStartOrder(const v1::TaskDefinition& definition) {
  StartOrder order(definition);
  for (int i = 0; i < definition.container_definitions_size(); ++i) {
    RETURN_IF_ERROR(AddToOrder(i, definition.container_definitions(i), order));
  }
  return absl::OkStatus();
}

}  // namespace berth::definitions
