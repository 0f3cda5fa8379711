#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

// Asks Linux who is at the other end of a TCP connection on this machine. Any thread may call
// these.
namespace berth {

struct LocalSocket {
  uid_t user = 0;
  uint32_t inode = 0;
  uint64_t cookie = 0;             // No other socket has had it since the machine started.
  std::optional<uint64_t> cgroup;  // The id of its cgroup v2, which Linux has given since 5.8.
};

// Finds the client's socket from the IP:PORT of both ends, of which the server's IP may be
// "localhost". It is NOT_FOUND if no process of this network namespace has the socket open.
absl::StatusOr<LocalSocket> FindClientSocket(absl::string_view client, absl::string_view server);

// Whether the socket is one of a task's processes', or cannot be shown not to be. It reads /proc
// and /sys/fs/cgroup, which can take milliseconds.
bool MayBelongToTask(const LocalSocket& socket);

}  // namespace berth
