#include "server/auth/local_socket.h"

#include <arpa/inet.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/files.h"
#include "base/host_and_port.h"
#include "protocol/task_cgroup.h"

namespace berth {
namespace {

namespace fs = std::filesystem;

constexpr size_t kDiagReplyBytes = 1024;

struct DiagRequest {
  nlmsghdr header;
  inet_diag_req_v2 query;
};

std::optional<DiagRequest> DiagRequestFor(absl::string_view client, absl::string_view server) {
  const std::optional<HostAndPort> from = HostAndPort::Parse(client);
  const std::optional<HostAndPort> to = HostAndPort::Parse(server);
  if (!from || !to) return std::nullopt;
  const std::string source(from->bare_host());
  const bool is_v6 = absl::StrContains(source, ':');
  std::string destination(to->bare_host());
  if (absl::EqualsIgnoreCase(destination, "localhost")) destination = is_v6 ? "::1" : "127.0.0.1";

  DiagRequest request{};
  request.header = {.nlmsg_len = sizeof(request),
                    .nlmsg_type = SOCK_DIAG_BY_FAMILY,
                    .nlmsg_flags = NLM_F_REQUEST};
  inet_diag_req_v2& query = request.query;
  query.sdiag_family = is_v6 ? AF_INET6 : AF_INET;
  query.sdiag_protocol = IPPROTO_TCP;
  query.id.idiag_sport = htons(static_cast<uint16_t>(from->port));
  query.id.idiag_dport = htons(static_cast<uint16_t>(to->port));
  query.id.idiag_cookie[0] = query.id.idiag_cookie[1] = INET_DIAG_NOCOOKIE;
  if (inet_pton(query.sdiag_family, source.c_str(), query.id.idiag_src) != 1 ||
      inet_pton(query.sdiag_family, destination.c_str(), query.id.idiag_dst) != 1) {
    return std::nullopt;
  }
  return request;
}

// `attributes` follow the kernel's description of a socket.
std::optional<uint64_t> CgroupIn(absl::string_view attributes) {
  for (rtattr head{}; attributes.size() >= sizeof(head);) {
    std::memcpy(&head, attributes.data(), sizeof(head));
    if (head.rta_len < sizeof(head) || head.rta_len > attributes.size()) break;
    if (uint64_t id = 0;
        head.rta_type == INET_DIAG_CGROUP_ID && head.rta_len == sizeof(head) + sizeof(id)) {
      std::memcpy(&id, attributes.data() + sizeof(head), sizeof(id));
      return id;
    }
    attributes.remove_prefix(std::min<size_t>(RTA_ALIGN(head.rta_len), attributes.size()));
  }
  return std::nullopt;
}

// Returns 0 if there is no such file.
ino_t InodeOf(const fs::path& path) {
  struct stat facts {};
  return stat(path.c_str(), &facts) == 0 ? facts.st_ino : 0;
}

std::vector<fs::path> TaskCgroupsIn(const fs::path& hierarchy) {
  std::vector<fs::path> folders;
  for (const char* suffix : {"", ".slice"})
    folders.push_back(hierarchy / absl::StrCat(kTaskCgroupPrefix, suffix));
  for (size_t index = 0; index < folders.size(); ++index) {
    std::error_code error;
    for (fs::directory_iterator entry(folders[index], error), end; !error && entry != end;
         entry.increment(error)) {
      if (entry->is_directory(error)) folders.push_back(entry->path());
    }
  }
  return folders;
}

// Each network namespace has files of its own under /proc/PID/net, which any user may look at.
bool AnyTaskSharesThisNetwork(const fs::path& hierarchy) {
  const ino_t own = InodeOf("/proc/self/net/dev");
  for (const fs::path& folder : TaskCgroupsIn(hierarchy)) {
    const std::string pids = ReadFile(folder / "cgroup.procs").value_or("");
    if (pids.empty()) continue;
    const ino_t its = InodeOf(absl::StrCat("/proc/", pids.substr(0, pids.find('\n')), "/net/dev"));
    if (its == own || its == 0) return true;
  }
  return false;
}

bool HasOpen(const fs::path& process, const std::string& link) {
  std::error_code error;
  for (fs::directory_iterator file(process / "fd", error), end; !error && file != end;
       file.increment(error)) {
    if (std::error_code ignored; fs::read_symlink(file->path(), ignored) == link) return true;
  }
  return false;
}

// A task could hide its socket from /proc, so it is another owner that has to be found. The newest
// processes come first, since a caller is most often a command that has just started.
bool IsHeldOutsideTasks(const LocalSocket& socket) {
  std::vector<int> pids;
  std::error_code error;
  for (fs::directory_iterator entry("/proc", error), end; !error && entry != end;
       entry.increment(error)) {
    if (int pid = 0; absl::SimpleAtoi(entry->path().filename().string(), &pid)) pids.push_back(pid);
  }
  std::ranges::sort(pids, std::greater());
  const std::string link = absl::StrCat("socket:[", socket.inode, "]");
  return std::ranges::any_of(pids, [&](int pid) {
    const fs::path process = absl::StrCat("/proc/", pid);
    if (!HasOpen(process, link)) return false;
    const absl::StatusOr<std::string> cgroups = ReadFile(process / "cgroup");
    return cgroups.ok() && !absl::StrContains(*cgroups, absl::StrCat("/", kTaskCgroupPrefix));
  });
}

}  // namespace

absl::StatusOr<LocalSocket> FindClientSocket(absl::string_view client, absl::string_view server) {
  const std::optional<DiagRequest> request = DiagRequestFor(client, server);
  if (!request) return absl::NotFoundError("");
  thread_local std::optional<FileDescriptor> kernel;
  if (!kernel || !kernel->ok())
    kernel.emplace(socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
  char reply[kDiagReplyBytes];
  const bool is_sent = kernel->ok() && send(kernel->number(), &*request, sizeof(*request), 0) >= 0;
  const ssize_t size = is_sent ? recv(kernel->number(), reply, sizeof(reply), MSG_DONTWAIT) : -1;
  if (size < 0)
    return absl::UnknownError(
        absl::ErrnoToStatus(errno, "the kernel's sock_diag cannot be used").message());

  struct {
    nlmsghdr header;
    inet_diag_msg found;
  } answer{};
  if (size < static_cast<ssize_t>(sizeof(answer))) return absl::NotFoundError("");
  std::memcpy(&answer, reply, sizeof(answer));
  const inet_diag_msg& found = answer.found;
  // A socket that its process has closed has no inode, and is shown as root's. And where there is
  // no connection, the kernel gives a listener on the client's port instead.
  if (answer.header.nlmsg_type != SOCK_DIAG_BY_FAMILY || found.idiag_inode == 0 ||
      found.id.idiag_dport != request->query.id.idiag_dport) {
    return absl::NotFoundError("");
  }
  return LocalSocket{.user = found.idiag_uid,
                     .inode = found.idiag_inode,
                     .cookie = uint64_t{found.id.idiag_cookie[1]} << 32 | found.id.idiag_cookie[0],
                     .cgroup = CgroupIn(absl::string_view(reply, size).substr(sizeof(answer)))};
}

bool MayBelongToTask(const LocalSocket& socket) {
  const fs::path v2 = "/sys/fs/cgroup";
  const fs::path v1 = v2 / "pids";
  const bool is_v2 = InodeOf(v2 / "cgroup.controllers") != 0;
  if (is_v2 && socket.cgroup) {
    // The id of a cgroup is the inode of its folder.
    return std::ranges::count(TaskCgroupsIn(v2), *socket.cgroup, InodeOf) > 0;
  }
  const bool sees_cgroups = is_v2 || InodeOf(v1 / "cgroup.procs") != 0;
  return (!sees_cgroups || AnyTaskSharesThisNetwork(is_v2 ? v2 : v1)) &&
         !IsHeldOutsideTasks(socket);
}

}  // namespace berth
