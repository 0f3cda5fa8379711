#include "base/files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>

#include "absl/strings/str_cat.h"
#include "base/text.h"

namespace berth {
namespace {

constexpr size_t kMaxFileBytes = size_t{64} << 20;

absl::Status Failure(absl::string_view verb, const std::filesystem::path& path) {
  const int cause = errno;
  return absl::ErrnoToStatus(cause, absl::StrCat("cannot ", verb, " ", Printable(path.string())));
}

}  // namespace

absl::Status SyncFolderOf(const std::filesystem::path& path) {
  const std::filesystem::path parent = path.has_parent_path() ? path.parent_path() : ".";
  const FileDescriptor folder(open(parent.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!folder.ok() || fsync(folder.number()) != 0) return Failure("sync", parent);
  return absl::OkStatus();
}

bool ReadAll(const FileDescriptor& file, std::string& contents) {
  char buffer[16384];
  while (contents.size() <= kMaxFileBytes) {
    const ssize_t count = read(file.number(), buffer, sizeof(buffer));
    if (count == 0) return true;
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) contents.append(buffer, count);
  }
  errno = EFBIG;
  return false;
}

bool WriteAll(const FileDescriptor& file, absl::string_view contents) {
  while (!contents.empty()) {
    const ssize_t count = write(file.number(), contents.data(), contents.size());
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) contents.remove_prefix(count);
  }
  return true;
}

absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path) {
  const FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string contents;
  if (!file.ok() || !ReadAll(file, contents)) return Failure("read", path);
  return contents;
}

absl::Status WriteFile(const std::filesystem::path& path, absl::string_view contents) {
  const std::string draft = absl::StrCat(path.string(), kUnfinishedSuffix);
  // A leftover file would keep its old permissions, or could be a link to somewhere else.
  unlink(draft.c_str());
  const FileDescriptor file(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!file.ok() || !WriteAll(file, contents) || fsync(file.number()) != 0 ||
      rename(draft.c_str(), path.c_str()) != 0) {
    absl::Status failure = Failure("write", path);
    unlink(draft.c_str());
    return failure;
  }
  return SyncFolderOf(path);
}

absl::Status MakePrivateFolder(const std::filesystem::path& path) {
  std::error_code ignored;  // If these calls fail, mkdir reports the cause.
  if (path.empty() || std::filesystem::is_directory(path, ignored)) return absl::OkStatus();
  const std::filesystem::path folder = path.has_filename() ? path : path.parent_path();
  std::filesystem::create_directories(folder.parent_path(), ignored);
  if (mkdir(folder.c_str(), 0700) != 0) return Failure("make the folder", folder);
  return SyncFolderOf(folder);
}

absl::Status RemoveFile(const std::filesystem::path& path) {
  if (unlink(path.c_str()) == 0) return SyncFolderOf(path);
  return errno == ENOENT ? absl::OkStatus() : Failure("remove", path);
}

}  // namespace berth
