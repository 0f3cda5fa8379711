#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "storage/replication/etcd_log.h"
#include "storage/store.h"

// Functions that take a store or a server out of a group of replicas. A store passed to one must
// have just been opened, and must not be used afterwards. Each may be repeated after an error or a
// crash.
namespace berth {

struct Detached {
  bool was_replica = false;  // If this is false, nothing was done.
  uint64_t commit = 0;       // The last commit of the log that the store has.
  uint64_t applied = 0;      // How many commits the store lacked.
  int64_t cordoned = 0;      // How many drains became cordons, as in a restore.
};

// Applies the rest of the log to the store, removes the log from etcd, and makes the store a single
// server's. It returns FAILED_PRECONDITION while any server runs, or if the store may lack commits.
absl::StatusOr<Detached> Detach(Store& store, const EtcdLog& log);

// Makes the store a single server's without reading etcd. It may lack commits that agents have
// acted on, so it is treated as a restored backup.
absl::StatusOr<Detached> DetachWithoutLog(Store& store, absl::Time now, bool manual_resume);

// Removes a stopped server from those whose majority the trimming of the log waits for.
absl::Status ForgetServer(const EtcdLog& log, const std::string& address);

}  // namespace berth
