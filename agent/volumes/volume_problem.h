#pragma once

#include <filesystem>
#include <string>

#include "agent/host/mounts.h"
#include "berth/agent/v1/volumes.pb.h"

namespace berth::agent {

struct MountTables {
  std::filesystem::path mounted = kMountsFile;
  std::filesystem::path intended = kFstabFile;
};

// Returns why tasks cannot be given a named volume, such as "/mnt/data does not exist", or an empty
// string if they can. On a share whose server is away it can block for ever.
std::string ProblemWithVolume(const v1::HostVolume& volume, const MountTables& tables = {});

}  // namespace berth::agent
