#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "storage/replication/fenced_store.h"
#include "tests/support/memory_disk.h"

namespace berth {

// One server's part in a log, a step at a time: a real Replica on a disk in memory, and a real
// FencedStore while it leads. It has none of a server's threads, and leaves its lease to its owner.
//
// UNAVAILABLE is worth another try, and any other error would stop a server.
class LogMember {
 public:
  LogMember(const EtcdLog& log, std::string name);

  // Forgets all that is not on its disk. Its lease runs on.
  void Restart();
  // Replaces its store, as with a checkpoint. Requires that it does not lead.
  void Replace(const MemoryDisk& checkpoint);

  // Takes a lease, announces itself and founds the log, as far as each is needed. Then it follows
  // for one step, unless it leads, and reports its position. `id` is for a log that it founds.
  absl::StatusOr<Replica::Progress> Step(uint64_t id);
  // Whether it has won. Requires a Step that succeeded. After an error it must Resign.
  absl::StatusOr<bool> Campaign(FencedStore::Options options);
  // Stops leading, and tries to revoke its lease.
  void Resign();

  const std::string& name() const { return name_; }
  int64_t lease() const { return lease_; }  // 0 for none.
  // That of its last Step.
  const LogState& log_state() const { return log_state_; }
  // Null unless it takes itself for the leader.
  FencedStore* leadership() const { return leadership_.get(); }
  Replica& replica() { return *replica_; }
  LogPosition position() const { return replica_->position(); }
  MemoryDisk& disk() { return disk_; }
  // What its store holds, but for the replica's mark.
  std::map<std::string, std::string> Records() const;

 private:
  absl::Status Join(uint64_t id);

  const EtcdLog& log_;
  const std::string name_;
  MemoryDisk disk_;
  int runs_ = 0;
  store::v1::ServerPresence presence_;
  int64_t lease_ = 0;
  bool announced_ = false;
  LogState log_state_;
  std::optional<Replica> replica_;
  std::unique_ptr<FencedStore> leadership_;
};

}  // namespace berth
