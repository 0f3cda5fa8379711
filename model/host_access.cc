#include "model/host_access.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "protocol/agent_features.h"
#include "protocol/firelens.h"

namespace berth {

bool NamedVolume::Serves(absl::string_view cluster) const {
  return std::ranges::any_of(
      clusters, [&](const std::string& each) { return each == cluster || each == "*"; });
}

bool NamedVolume::ServesAll(std::span<const std::string> wanted) const {
  return std::ranges::all_of(wanted,
                             [this](const std::string& cluster) { return Serves(cluster); });
}

const NamedVolume* HostAccess::FindVolume(absl::string_view name) const {
  const auto found = std::ranges::find(volumes, name, &NamedVolume::name);
  return found == volumes.end() ? nullptr : &*found;
}

const NamedVolume* HostAccess::VolumeAskedFor(const v1::Volume& volume) const {
  if (volume.has_efs_volume_configuration())
    return FindVolume(NameOfEfsVolume(volume.efs_volume_configuration()));
  if (volume.has_docker_volume_configuration()) return nullptr;
  const std::string& path = volume.host().source_path();
  if (path.empty()) return FindVolume(volume.name());
  const auto found =
      std::ranges::find(volumes, absl::StripSuffix(path, "/"), &NamedVolume::host_path);
  return found == volumes.end() ? nullptr : &*found;
}

std::string NameOfEfsVolume(const v1::EFSVolumeConfiguration& efs) {
  const std::string& access_point = efs.authorization_config().access_point_id();
  const absl::string_view folder =
      absl::StripSuffix(absl::StripPrefix(efs.root_directory(), "/"), "/");
  return absl::StrCat(access_point.empty() ? efs.file_system_id() : access_point,
                      folder.empty() ? "" : "/", folder);
}

void AddHostNeeds(const HostAccess& access, const v1::TaskDefinition& definition,
                  std::span<const std::string> clusters, store::v1::Launch& launch) {
  store::v1::Shape& shape = *launch.mutable_shape();
  if (definition.has_ephemeral_storage() || launch.overrides().has_ephemeral_storage()) {
    shape.add_features(std::string(kEphemeralStorageFeature));
  }
  if (firelens::RouterOf(definition)) shape.add_features(std::string(kFirelensFeature));
  for (const v1::Volume& volume : definition.volumes()) {
    const NamedVolume* named = access.VolumeAskedFor(volume);
    if (named == nullptr || !named->ServesAll(clusters)) continue;
    store::v1::VolumeBinding& binding = *launch.add_volumes();
    binding.set_volume(volume.name());
    binding.set_named_volume(named->name);
    shape.add_volumes(named->name);
  }
}

}  // namespace berth
