#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

// Reads the host's tables of file systems.
namespace berth::agent {

// What is mounted now, and what is meant to be. They have the same format.
inline constexpr char kMountsFile[] = "/proc/self/mounts";
inline constexpr char kFstabFile[] = "/etc/fstab";

struct Mount {
  std::filesystem::path folder;
  std::string type;
  std::vector<std::string> options;
};

std::vector<Mount> ParseMounts(absl::string_view table);
// Returns no entries if the file cannot be read.
std::vector<Mount> ReadMounts(const std::filesystem::path& file);

}  // namespace berth::agent
