#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "berth/store/v1/log.pb.h"
#include "storage/replication/etcd.h"

namespace berth {

using store::v1::LogPosition;

// The state of the log and of the servers, as one read of etcd found it.
struct LogState {
  int64_t revision = 0;
  std::optional<store::v1::LogIdentity> identity;  // Empty until a log has been bootstrapped.
  LogPosition head;
  uint64_t floor = 0;
  std::string leader;                                        // Its address, or empty.
  std::map<std::string, LogPosition> synced;                 // For every server that joined.
  std::map<std::string, store::v1::ServerPresence> present;  // For every running server.
};

// The etcd revision that created the leader's key. It identifies one leadership for ever, which a
// lease or an address cannot, because a server can lead again.
enum class Fence : int64_t {};

// All the transactions that servers run on etcd. It keeps no state, so any thread may use it. Each
// call may be repeated after UNAVAILABLE. ABORTED means that another leader has replaced the one
// that `fence` identifies.
class EtcdLog {
 public:
  // With its key and its transaction, a part stays under 1 MiB.
  static constexpr size_t kMaxPartBytes = size_t{960} << 10;

  // Returns how far a part advances the offset: its size, plus an estimate of what etcd adds to
  // store it and the new head.
  static uint64_t SpanOf(const std::string& part) { return part.size() + 256; }

  EtcdLog(Etcd& etcd, std::string prefix) : etcd_(etcd), prefix_(std::move(prefix)) {}

  Etcd& etcd() const { return etcd_; }
  const std::string& prefix() const { return prefix_; }

  absl::StatusOr<LogState> ReadState() const;

  // Creates a log that begins at `start`, unless one exists.
  absl::Status Bootstrap(const store::v1::LogIdentity& identity, const LogPosition& start) const;
  // Removes the log unless it has a leader or a head other than `head`, and returns whether it did.
  absl::StatusOr<bool> Remove(const LogPosition& head) const;

  // Registers the server as running for as long as `lease` lasts. It returns false if another
  // server, or an earlier run of this one, still has the address.
  absl::StatusOr<bool> Announce(const std::string& server,
                                const store::v1::ServerPresence& presence, int64_t lease) const;
  // Report records a running server's position. Forget removes the position of a server that is not
  // running, and returns false if it is running.
  absl::Status Report(const std::string& server, const store::v1::ServerPresence& presence,
                      const LogPosition& synced) const;
  absl::StatusOr<bool> Forget(const std::string& server) const;

  // Takes the lead if there is no leader and the log ends at `head`, which ensures that the winner
  // has every entry. After an error the server may lead without knowing it, so it must revoke the
  // lease.
  absl::StatusOr<std::optional<Fence>> Campaign(const std::string& server, int64_t lease,
                                                const LogPosition& head) const;
  // Succeeds if the fence held at some moment during the call.
  absl::Status Confirm(Fence fence, const LogPosition& head) const;
  // Writes a part at `offset`, which is beyond `head`, where no reader looks. An entry's last part
  // is written together with `new_head`, which commits all of its parts at once.
  absl::Status Append(Fence fence, const LogPosition& head, uint64_t offset,
                      const std::string& part, const LogPosition* new_head) const;
  // Removes the parts that begin before `floor`, and returns the revision of the removal.
  absl::StatusOr<int64_t> Trim(Fence fence, uint64_t old_floor, uint64_t floor) const;

  // Returns the parts that begin at or after `from` and before `to`. It returns OUT_OF_RANGE if the
  // first has been trimmed, and DATA_LOSS if no part begins at `from`.
  absl::StatusOr<std::vector<std::string>> Read(uint64_t from, uint64_t to) const;

 private:
  Etcd& etcd_;
  const std::string prefix_;
};

}  // namespace berth
