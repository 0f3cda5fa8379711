#include "agent/host/disk_space.h"

#include <sys/statvfs.h>

#include <algorithm>
#include <cerrno>

#include "absl/strings/str_cat.h"
#include "base/text.h"

namespace berth::agent {
namespace {

// This is about the number of files in one image of a language's runtime.
constexpr int64_t kNeededInodes = 20'000;
constexpr int64_t kStateFolderMib = 64;

}  // namespace

absl::StatusOr<DiskSpace> MeasureDisk(const std::string& folder) {
  struct statvfs disk {};
  if (statvfs(folder.c_str(), &disk) != 0) {
    const int cause = errno;
    return absl::ErrnoToStatus(cause, absl::StrCat("cannot measure ", Printable(folder)));
  }
  return DiskSpace{
      .folder = folder,
      .free_mib = static_cast<int64_t>((uint64_t{disk.f_bavail} * disk.f_frsize) >> 20),
      .free_inodes = static_cast<int64_t>(disk.f_favail),
      .inodes = static_cast<int64_t>(disk.f_files)};
}

std::string ShortageOn(const DiskSpace& disk, int64_t needed_mib, bool recovering) {
  const auto shortage = [&](int64_t free, int64_t needed, absl::string_view unit) -> std::string {
    if (recovering) needed += needed / 4;
    if (free >= needed) return "";
    return absl::StrCat(Printable(disk.folder), " has ", WithCommas(free), " ", unit,
                        " free, and needs ", WithCommas(needed));
  };
  if (needed_mib == 0) return "";
  const std::string of_space = shortage(disk.free_mib, needed_mib, "MiB");
  if (!of_space.empty() || disk.inodes <= 0) return of_space;
  return shortage(disk.free_inodes, std::min(kNeededInodes, disk.inodes / 20), "inodes");
}

int64_t StateFolderNeedMib(int64_t min_free_mib) { return std::min(min_free_mib, kStateFolderMib); }

}  // namespace berth::agent
