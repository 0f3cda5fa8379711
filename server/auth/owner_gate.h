#pragma once

#include <sys/types.h>

#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "base/mutex.h"

namespace berth {

// Decides whom a server without access keys serves: root and the user who started it, but never a
// task's container, whichever user that runs as. Any thread may use it.
class OwnerGate {
 public:
  // Returns root, this process's user, and the one who started it through sudo.
  static std::vector<uid_t> UsersOfThisProcess();

  explicit OwnerGate(std::vector<uid_t> users) : users_(std::move(users)) {}

  // Checks the caller at the other end of a connection. A refusal is PERMISSION_DENIED.
  absl::Status Check(absl::string_view client, absl::string_view server) const;

 private:
  const std::vector<uid_t> users_;
  mutable Mutex mutex_;
  // The cookies of some sockets that are known not to be tasks'.
  mutable absl::flat_hash_set<uint64_t> cleared_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace berth
