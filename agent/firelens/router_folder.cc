#include "agent/firelens/router_folder.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <optional>
#include <system_error>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "agent/firelens/router_config.h"
#include "base/files.h"
#include "base/log.h"
#include "base/status.h"
#include "base/text.h"
#include "base/waiting.h"

namespace berth::agent {
namespace {

constexpr absl::Duration kRelinkInterval = absl::Milliseconds(500);

absl::Status RouterFileError(int cause, absl::string_view verb, const std::filesystem::path& path) {
  return absl::ErrnoToStatus(cause, absl::StrCat("cannot ", verb, " ", Printable(path.string())));
}

// Returns nothing unless `path` is itself a socket, and not a symbolic link to one.
std::optional<ino_t> InodeOfSocket(const std::filesystem::path& path) {
  struct stat facts {};
  if (lstat(path.c_str(), &facts) != 0 || !S_ISSOCK(facts.st_mode)) return std::nullopt;
  return facts.st_ino;
}

}  // namespace

absl::Status RouterFolder::Create(absl::string_view config) const {
  if (socket_path().native().size() >= sizeof(sockaddr_un::sun_path)) {
    return absl::FailedPreconditionError(
        absl::StrCat(Printable(socket_path().string()), " is too long a path for the log router's ",
                     "socket; give the agent a shorter --state-dir"));
  }
  RETURN_IF_ERROR(MakePrivateFolder(path_.parent_path()));
  RETURN_IF_ERROR(MakePrivateFolder(path_));
  RETURN_IF_ERROR(MakePrivateFolder(run_path()));
  RETURN_IF_ERROR(WriteFile(config_path(), config));
  // The router may run as any user. The folders above keep the host's other users out.
  if (chmod(config_path().c_str(), 0644) != 0 || chmod(run_path().c_str(), 0777) != 0) {
    return RouterFileError(errno, "set the permissions in", path_);
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> RouterFolder::LinkSocket() const {
  const std::filesystem::path original = run_path() / kRouterSocketName;
  const std::optional<ino_t> inode = InodeOfSocket(original);
  if (!inode) return false;
  if (InodeOfSocket(socket_path()) == inode) return true;

  const std::filesystem::path draft = path_ / absl::StrCat("socket-", gettid(), kUnfinishedSuffix);
  unlink(draft.c_str());
  const absl::Cleanup remove_draft = [&draft] { unlink(draft.c_str()); };
  if (linkat(AT_FDCWD, original.c_str(), AT_FDCWD, draft.c_str(), /*flags=*/0) != 0) {
    if (errno == ENOENT) return false;
    if (errno != EPERM) return RouterFileError(errno, "link to", original);
    return absl::PermissionDeniedError(
        "the agent may not link to the log router's socket; run the agent as root");
  }
  // The router may have replaced its socket since the first look, but it cannot reach the draft.
  if (!InodeOfSocket(draft)) return false;
  if (rename(draft.c_str(), socket_path().c_str()) != 0) {
    return RouterFileError(errno, "replace", socket_path());
  }
  return true;
}

void RouterFolder::KeepSocketLinked(const std::stop_token& stop) const {
  bool was_failing = false;
  do {
    const absl::Status linked = LinkSocket().status();
    if (!std::exchange(was_failing, !linked.ok()) && !linked.ok()) {
      Log(LogLevel::kWarning, "a task's output cannot reach its log router",
          {{"task", path_.filename().string()}, {"error", linked.message()}});
    }
  } while (Sleep(kRelinkInterval, stop));
}

absl::Status RouterFolder::Remove() const {
  std::error_code error;
  std::filesystem::remove_all(path_, error);
  return error ? RouterFileError(error.value(), "remove", path_) : absl::OkStatus();
}

}  // namespace berth::agent
