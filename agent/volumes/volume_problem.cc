#include "agent/volumes/volume_problem.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "absl/strings/str_cat.h"

namespace berth::agent {
namespace {

namespace fs = std::filesystem;

bool IsWithin(const fs::path& path, const fs::path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

fs::path WithoutLinks(const fs::path& path) {
  std::error_code error;
  fs::path resolved = fs::weakly_canonical(path, error);
  return error ? path : resolved;
}

// An automounter's entry only marks where it would mount something.
std::vector<fs::path> MountPointsIn(const fs::path& table) {
  std::vector<fs::path> folders;
  for (const Mount& mount : ReadMounts(table)) {
    if (mount.folder != "/" && mount.type != "autofs") folders.push_back(mount.folder);
  }
  return folders;
}

// Whether an empty folder on the root file system is more likely a forgotten mount than a new
// folder for tasks to fill.
bool LooksLikeMountPoint(const v1::HostVolume& volume, const fs::path& resolved) {
  const auto is_for_mounts = [](const fs::path& path) {
    return IsWithin(path, "/mnt") || IsWithin(path, "/media");
  };
  return volume.read_only() || is_for_mounts(volume.host_path()) || is_for_mounts(resolved);
}

// Docker makes only the top of a bind mount read-only.
std::optional<fs::path> WritableMountInside(const fs::path& folder, const fs::path& table) {
  for (const Mount& mount : ReadMounts(table)) {
    if (mount.folder != folder && IsWithin(mount.folder, folder) && mount.type != "autofs" &&
        std::ranges::count(mount.options, "ro") == 0)
      return mount.folder;
  }
  return std::nullopt;
}

}  // namespace

std::string ProblemWithVolume(const v1::HostVolume& volume, const MountTables& tables) {
  const std::string& path = volume.host_path();
  // The folder is read before the tables, because that makes an automounter mount it.
  std::error_code error;
  const bool is_empty = fs::directory_iterator(path, error) == fs::directory_iterator() && !error;
  // The engine can mount a folder that an agent without root may not list.
  if (std::error_code ignored;
      error == std::errc::permission_denied && fs::is_directory(path, ignored)) {
    error.clear();
  }

  const fs::path resolved = WithoutLinks(path);
  const std::vector<fs::path> mounted = MountPointsIn(tables.mounted);
  for (const fs::path& intended : MountPointsIn(tables.intended)) {
    if ((IsWithin(path, intended) || IsWithin(resolved, intended)) &&
        std::ranges::count(mounted, WithoutLinks(intended)) == 0) {
      return absl::StrCat(intended.string(), " is in ", kFstabFile, ", but is not mounted");
    }
  }
  if (error == std::errc::no_such_file_or_directory) return path + " does not exist";
  if (error == std::errc::not_a_directory) return path + " is not a folder";
  if (error) return absl::StrCat(path, " cannot be read: ", error.message());
  if (const auto inner =
          volume.read_only() ? WritableMountInside(resolved, tables.mounted) : std::nullopt) {
    return inner->string() +
           " is mounted inside it, and tasks could write there; mount that read-only";
  }
  const bool is_on_root =
      std::ranges::none_of(mounted, [&](const fs::path& each) { return IsWithin(resolved, each); });
  if (is_empty && is_on_root && LooksLikeMountPoint(volume, resolved)) {
    return path + " is empty, and nothing is mounted there; mount it, or put a file in it";
  }
  return "";
}

}  // namespace berth::agent
