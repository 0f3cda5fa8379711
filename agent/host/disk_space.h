#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"

namespace berth::agent {

// What a folder's file system has left for a user other than root.
struct DiskSpace {
  std::string folder;
  int64_t free_mib = 0;
  int64_t free_inodes = 0;
  int64_t inodes = 0;  // 0 where they are not counted.
};

// It can block.
absl::StatusOr<DiskSpace> MeasureDisk(const std::string& folder);

// "/var/lib/docker has 312 MiB free, and needs 2,048"; or empty if there is room. A disk that is
// `recovering` needs a quarter more, so that a host at the limit does not come and go.
std::string ShortageOn(const DiskSpace& disk, int64_t needed_mib, bool recovering = false);

// What the state folder needs, of a host that must have `min_free_mib` for its engine.
int64_t StateFolderNeedMib(int64_t min_free_mib);

}  // namespace berth::agent
