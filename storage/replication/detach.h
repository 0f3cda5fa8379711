#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "storage/replication/etcd_log.h"
#include "storage/store.h"

// Taking a store, or a server, out of a cluster. A store must have just been opened, and must not
// be used afterwards. Each of these may be repeated after an error or a crash.
namespace berth {

struct Detached {
  bool was_replica = false;  // If not, nothing was done.
  uint64_t commit = 0;       // The last of the log's that the store has.
  uint64_t applied = 0;      // How many of those it lacked.
  int64_t cordoned = 0;      // As a restore's.
};

// Gives the store all of the log, removes that from etcd, and makes the store a single server's.
// FAILED_PRECONDITION while any server runs, or if the store cannot be known to lack nothing.
absl::StatusOr<Detached> Detach(Store& store, const EtcdLog& log);

// Makes the store a single server's as it is. It may lack commits that agents have acted on, so it
// is treated as a backup that has been restored.
absl::StatusOr<Detached> DetachWithoutLog(Store& store, absl::Time now, bool manual_hold);

// Stops counting a server that does not run towards the majority that trimming waits for.
absl::Status ForgetServer(const EtcdLog& log, const std::string& address);

}  // namespace berth
