#include "server/modules/definitions/volume_rules.h"

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "server/rpc/errors.h"
#include "server/rpc/field_rules.h"

namespace berth::definitions {
namespace {

absl::Status CheckVolumeAccess(const HostAccess& access, absl::string_view cluster,
                               const std::string& field, const v1::Volume& volume) {
  const NamedVolume* named = access.VolumeAskedFor(volume);
  const bool is_served = named != nullptr && named->Serves(cluster);
  if (!volume.has_efs_volume_configuration()) {
    // A path that is not this cluster's volume is an ordinary folder of the host, but a bare name
    // would quietly become an empty one.
    if (named == nullptr || is_served || !volume.host().source_path().empty())
      return absl::OkStatus();
    return InvalidParameter(
        field + ".name", "the named volume ", Quote(volume.name()), " is not for cluster ", cluster,
        "; add the cluster to it in the server's config, or use another name for scratch space");
  }
  const v1::EFSVolumeConfiguration& efs = volume.efs_volume_configuration();
  const std::string name = Quote(NameOfEfsVolume(efs));
  if (!is_served) {
    return absl::FailedPreconditionError(absl::StrCat(
        field, ".efsVolumeConfiguration: volume ", Quote(volume.name()),
        " cannot be mounted, since cluster ", cluster, " has no named volume ", name,
        "; mount the storage on the hosts, and add {name: ", name,
        ", hostPath: FOLDER, clusters: [", cluster, "]} to `volumes` in the server's config"));
  }
  if (efs.transit_encryption() != "ENABLED" || named->encrypted_in_transit) return absl::OkStatus();
  return InvalidParameter(
      field + ".efsVolumeConfiguration.transitEncryption", "the hosts are not known to encrypt ",
      name, "; once they do, give it encryptedInTransit: true in the server's config");
}

}  // namespace

absl::Status CheckNamedVolumes(const HostAccess& access, const v1::TaskDefinition& definition,
                               absl::string_view cluster) {
  return CheckEach("volumes", definition.volumes(),
                   [&](const std::string& field, const v1::Volume& volume) {
                     return CheckVolumeAccess(access, cluster, field, volume);
                   });
}

}  // namespace berth::definitions
