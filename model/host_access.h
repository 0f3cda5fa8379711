#pragma once

#include <span>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "berth/store/v1/records.pb.h"

namespace berth {

// A folder that hosts have, and that the deployers of some clusters may mount.
struct NamedVolume {
  bool Serves(absl::string_view cluster) const;
  bool ServesAll(std::span<const std::string> wanted) const;

  std::string name;
  std::string host_path;  // Absolute, and in its shortest form.
  bool read_only = false;
  bool encrypted_in_transit = false;
  std::vector<std::string> clusters;  // "*" stands for all.
};

// What the server's config lets a task reach on its host without the privileged permission.
struct HostAccess {
  // Returns null if there is none.
  const NamedVolume* FindVolume(absl::string_view name) const;
  // Returns the named volume that a definition's volume asks for, whichever clusters it serves. A
  // volume asks by its EFS id, by its `sourcePath`, or, if it has nothing but a name, by that.
  const NamedVolume* VolumeAskedFor(const v1::Volume& volume) const;

  std::vector<NamedVolume> volumes;
  std::vector<std::string> log_addresses;
};

// Returns the name by which the config declares an EFS volume: that of its access point, or else
// that of its file system with any root directory after it, such as "fs-0123/data".
std::string NameOfEfsVolume(const v1::EFSVolumeConfiguration& efs);

// Adds what the tasks of a definition need of their host and its agent. Each of the definition's
// volumes that stands for a named volume of all the `clusters` is bound to it.
void AddHostNeeds(const HostAccess& access, const v1::TaskDefinition& definition,
                  std::span<const std::string> clusters, store::v1::Launch& launch);

}  // namespace berth
