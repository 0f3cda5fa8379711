#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "base/file_descriptor.h"
#include "base/files.h"
#include "base/status.h"
#include "base/text.h"
#include "server/logs/object_store.h"

namespace berth {
namespace {

// This much of the disk is left to the server's store, or a quarter of a smaller disk.
constexpr uintmax_t kLeastFreeDiskBytes = uintmax_t{1} << 30;

class FolderObjects final : public ObjectStore {
 public:
  explicit FolderObjects(std::filesystem::path path) : path_(std::move(path)) {}

  absl::Status Put(const std::string& name, std::string bytes) override {
    const std::filesystem::path file = path_ / name;
    for (const std::filesystem::path& folder : {path_, file.parent_path()}) {
      if (access(folder.c_str(), F_OK) == 0) continue;
      RETURN_IF_ERROR(MakePrivateFolder(folder));
      RETURN_IF_ERROR(SyncFolderOf(folder));
    }
    const std::filesystem::space_info disk = Disk();
    if (disk.available < bytes.size() + std::min(kLeastFreeDiskBytes, disk.capacity / 4)) {
      return absl::ResourceExhaustedError(
          absl::StrCat("the disk that holds ", Quote(path_.string()), " has only ",
                       WithCommas(static_cast<int64_t>(disk.available >> 20)),
                       " MiB free; free some space, or lower logs.clusterMaxMib"));
    }
    return WriteFile(file, bytes);
  }

  absl::StatusOr<std::string> Get(const std::string& name,
                                  std::optional<Range> range) const override {
    const std::filesystem::path path = path_ / name;
    if (!range) return ReadFile(path);
    const FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
    std::string bytes(range->size, '\0');
    const ssize_t size = file.ok() ? pread(file.number(), bytes.data(), bytes.size(),
                                           static_cast<off_t>(range->offset))
                                   : -1;
    if (size < 0) return absl::ErrnoToStatus(errno, "cannot read " + Quote(path.string()));
    bytes.resize(size);
    return bytes;
  }

  absl::Status Delete(const std::string& name) override {
    const std::filesystem::path path = path_ / name;
    if (unlink(path.c_str()) == 0 || errno == ENOENT) return absl::OkStatus();
    return absl::ErrnoToStatus(errno, "cannot remove " + Quote(path.string()));
  }

  absl::StatusOr<std::vector<std::string>> List(const std::string& folder) const override {
    std::vector<std::string> names;
    std::error_code error;
    for (std::filesystem::directory_iterator file(path_ / folder, error), end; file != end;
         file.increment(error)) {
      if (absl::EndsWith(file->path().string(), kUnfinishedSuffix)) {
        unlink(file->path().c_str());
      } else {
        names.push_back(absl::StrCat(folder, "/", file->path().filename().string()));
      }
    }
    if (error && error != std::errc::no_such_file_or_directory)
      return absl::ErrnoToStatus(error.value(), "cannot list " + Quote((path_ / folder).string()));
    std::ranges::sort(names);
    return names;
  }

  int64_t capacity() const override { return static_cast<int64_t>(Disk().capacity / 2); }
  absl::Duration write_interval() const override { return absl::Milliseconds(50); }

 private:
  // Each figure is the largest possible if the folder does not exist.
  std::filesystem::space_info Disk() const {
    std::error_code ignored;
    return std::filesystem::space(path_, ignored);
  }

  const std::filesystem::path path_;
};

}  // namespace

std::unique_ptr<ObjectStore> ObjectsInFolder(std::filesystem::path path) {
  return std::make_unique<FolderObjects>(std::move(path));
}

}  // namespace berth
