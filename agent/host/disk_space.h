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
  int64_t inodes = 0;  // 0 if the file system does not count them.
};

// Measures the file system that holds `folder`. It can block.
absl::StatusOr<DiskSpace> MeasureDisk(const std::string& folder);

// Returns a phrase such as "/var/lib/docker has 312 MiB free, and needs 2,048", or an empty string
// if there is room. A disk that is `recovering` from a shortage needs a quarter more, so that a
// host near the limit does not flap.
std::string ShortageOn(const DiskSpace& disk, int64_t needed_mib, bool recovering = false);

// Returns the free space that the state folder needs, given that Docker needs `min_free_mib`.
int64_t StateFolderNeedMib(int64_t min_free_mib);

}  // namespace berth::agent
