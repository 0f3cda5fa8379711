#include "agent/host/folder_size.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <memory>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/string_view.h"

namespace berth::agent {
namespace {

constexpr int64_t kBytesPerBlock = 512;
// Each level holds a file descriptor. No path that a system call accepts is deeper.
constexpr size_t kMaxFolderDepth = 2048;

struct FolderCloser {
  void operator()(DIR* folder) const { closedir(folder); }
};
using OpenFolder = std::unique_ptr<DIR, FolderCloser>;

OpenFolder OpenFolderAt(int parent, const char* name) {
  const int descriptor = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  if (descriptor < 0) return nullptr;
  OpenFolder folder(fdopendir(descriptor));
  if (folder == nullptr) close(descriptor);
  return folder;
}

}  // namespace

std::optional<int64_t> FolderSize(const std::string& folder, const std::stop_token& stop) {
  std::vector<OpenFolder> levels;
  levels.push_back(OpenFolderAt(AT_FDCWD, folder.c_str()));
  struct stat top {};
  if (levels.back() == nullptr || fstat(dirfd(levels.back().get()), &top) != 0) return std::nullopt;

  int64_t blocks = 0;
  absl::flat_hash_set<ino_t> linked;
  while (!levels.empty() && !stop.stop_requested()) {
    const dirent* entry = readdir(levels.back().get());
    if (entry == nullptr) {
      levels.pop_back();
      continue;
    }
    const int parent = dirfd(levels.back().get());
    const absl::string_view name = entry->d_name;
    struct stat file {};
    if (name == "." || name == ".." ||
        fstatat(parent, entry->d_name, &file, AT_SYMLINK_NOFOLLOW) != 0) {
      continue;
    }
    if (!S_ISDIR(file.st_mode)) {
      if (file.st_nlink == 1 || linked.insert(file.st_ino).second) blocks += file.st_blocks;
    } else if (file.st_dev == top.st_dev && levels.size() < kMaxFolderDepth) {
      blocks += file.st_blocks;
      if (OpenFolder child = OpenFolderAt(parent, entry->d_name))
        levels.push_back(std::move(child));
    }
  }
  return blocks * kBytesPerBlock;
}

}  // namespace berth::agent
