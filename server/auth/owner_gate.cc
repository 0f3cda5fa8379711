#include "server/auth/owner_gate.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "server/auth/local_socket.h"

namespace berth {
namespace {

constexpr size_t kClearedSocketsKept = 65'536;

absl::Status NotItsOwner(absl::string_view why) {
  return absl::PermissionDeniedError(absl::StrCat(
      "this server has no access keys, so it serves only root and the user who started it, and ",
      why, ". To let others in, run `berth init` with its --data-dir, and give each a key"));
}

}  // namespace

std::vector<uid_t> OwnerGate::UsersOfThisProcess() {
  std::vector<uid_t> users{0, geteuid()};
  const char* sudo_user = std::getenv("SUDO_UID");
  if (uid_t user = 0; sudo_user != nullptr && absl::SimpleAtoi(sudo_user, &user))
    users.push_back(user);
  return users;
}

absl::Status OwnerGate::Check(absl::string_view client, absl::string_view server) const {
  const absl::StatusOr<LocalSocket> socket = FindClientSocket(client, server);
  if (absl::IsNotFound(socket.status()))
    return NotItsOwner("this call came from no process of its machine");
  if (!socket.ok())
    return NotItsOwner(absl::StrCat("it cannot tell who is calling: ", socket.status().message()));
  if (std::ranges::count(users_, socket->user) == 0)
    return NotItsOwner(absl::StrCat("this call came from user ", socket->user));
  if (const MutexLock lock(mutex_); cleared_.contains(socket->cookie)) return absl::OkStatus();
  if (MayBelongToTask(*socket))
    return NotItsOwner("this call may have come from a task's container");
  const MutexLock lock(mutex_);
  if (cleared_.size() == kClearedSocketsKept) cleared_.clear();
  cleared_.insert(socket->cookie);
  return absl::OkStatus();
}

}  // namespace berth
