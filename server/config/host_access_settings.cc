#include "server/config/host_access_settings.h"

#include <filesystem>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"
#include "server/rpc/errors.h"
#include "server/rpc/field_rules.h"

namespace berth {
namespace {

constexpr int kMaxNamedVolumes = 256;
constexpr int kMaxLogAddresses = 256;
constexpr size_t kMaxVolumePathLength = 1024;

absl::StatusOr<NamedVolume> VolumeFrom(const std::string& field,
                                       const config::v1::NamedVolume& config) {
  RETURN_IF_ERROR(CheckName(field + ".name", config.name().substr(0, config.name().find('/'))));
  RETURN_IF_ERROR(CheckLength(field + ".name", config.name(), kMaxVolumePathLength));
  RETURN_IF_ERROR(CheckLength(field + ".hostPath", config.host_path(), kMaxVolumePathLength));
  const std::string path(absl::StripSuffix(
      std::filesystem::path(config.host_path()).lexically_normal().string(), "/"));
  if (!absl::StartsWith(path, "/") || Printable(path) != path) {
    return InvalidParameter(
        field + ".hostPath", Quote(config.host_path()),
        " is not valid; give the absolute path of a folder other than /, such as /mnt/datasets");
  }
  if (config.clusters().empty()) {
    return InvalidParameter(
        field + ".clusters",
        R"(is missing; list the clusters that may mount it, or give ["*"] for all)");
  }
  RETURN_IF_ERROR(CheckEach(field + ".clusters", config.clusters(),
                            [](const std::string& entry, const std::string& name) {
                              return name == "*" ? absl::OkStatus() : CheckName(entry, name);
                            }));
  return NamedVolume{.name = std::string(absl::StripSuffix(config.name(), "/")),
                     .host_path = path,
                     .read_only = config.read_only(),
                     .encrypted_in_transit = config.encrypted_in_transit(),
                     .clusters = {config.clusters().begin(), config.clusters().end()}};
}

// A task that can write to the outer folder could turn the inner one into a link to anywhere on the
// host, which the engine would follow.
bool IsInsideWritable(const NamedVolume& inner, const NamedVolume& outer) {
  return !outer.read_only && absl::StartsWith(inner.host_path, outer.host_path + "/");
}

}  // namespace

absl::StatusOr<HostAccess> HostAccessFromConfig(const config::v1::ServerConfig& config) {
  RETURN_IF_ERROR(CheckCount("volumes", config.volumes_size(), 0, kMaxNamedVolumes));
  RETURN_IF_ERROR(CheckCount("logAddresses", config.log_addresses_size(), 0, kMaxLogAddresses));
  HostAccess access{
      .log_addresses = {config.log_addresses().begin(), config.log_addresses().end()}};
  for (int index = 0; index < config.volumes_size(); ++index) {
    const std::string field = EntryPath("volumes", index);
    ASSIGN_OR_RETURN(NamedVolume volume, VolumeFrom(field, config.volumes(index)));
    for (const NamedVolume& other : access.volumes) {
      if (other.name == volume.name)
        return InvalidParameter(field + ".name", Quote(volume.name), " is used twice; rename one");
      if (!IsInsideWritable(volume, other) && !IsInsideWritable(other, volume)) continue;
      return InvalidParameter(
          field + ".hostPath", "one of ", volume.host_path, " and ", other.host_path,
          " is inside the other, whose tasks could replace it with a link to any folder of the "
          "host; make the outer one readOnly, or declare only the inner ones");
    }
    access.volumes.push_back(std::move(volume));
  }
  return access;
}

}  // namespace berth
