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

// How a cluster's log and its servers stood at one moment.
struct LogSurvey {
  int64_t revision = 0;
  std::optional<store::v1::LogIdentity> identity;  // Nothing if no log has been founded.
  LogPosition head;
  uint64_t floor = 0;
  std::string leader;                                        // Its address; empty for none.
  std::map<std::string, LogPosition> synced;                 // Of each server that has joined.
  std::map<std::string, store::v1::ServerPresence> present;  // Of each that runs.
};

// The revision that created the leader's key. It names one leadership for ever, as a lease or an
// address cannot, since a server can lead again.
enum class Fence : int64_t {};

// Every transaction that servers run on etcd. It keeps no state, so any thread may use it. Each may
// be repeated after UNAVAILABLE. ABORTED means that the fence no longer holds.
class EtcdLog {
 public:
  // With its key and its transaction, a part stays under 1 MiB.
  static constexpr size_t kMaxPartBytes = size_t{960} << 10;

  // How far a part moves the offset: its size, and about what etcd adds to that and to the head.
  static uint64_t SpanOf(const std::string& part) { return part.size() + 256; }

  EtcdLog(Etcd& etcd, std::string prefix) : etcd_(etcd), prefix_(std::move(prefix)) {}

  Etcd& etcd() const { return etcd_; }
  const std::string& prefix() const { return prefix_; }

  absl::StatusOr<LogSurvey> Survey() const;

  // Begins a log at `start`, unless there is one.
  absl::Status Found(const store::v1::LogIdentity& identity, const LogPosition& start) const;
  // Removes the log, and says whether it did. It does not if it has a leader, or another head.
  absl::StatusOr<bool> Remove(const LogPosition& head) const;

  // False if another server, or an earlier run of this one, still has the address. Otherwise the
  // server is present for as long as this lease lasts.
  absl::StatusOr<bool> Announce(const std::string& server,
                                const store::v1::ServerPresence& presence, int64_t lease) const;
  // Both do nothing unless the server is present, or absent, respectively. The second says which.
  absl::Status Report(const std::string& server, const store::v1::ServerPresence& presence,
                      const LogPosition& synced) const;
  absl::StatusOr<bool> Forget(const std::string& server) const;

  // Takes the lead if nobody has it and the log ends at `head`, so the winner lacks no entry. After
  // an error the server may lead without knowing it, and must revoke the lease.
  absl::StatusOr<std::optional<Fence>> Campaign(const std::string& server, int64_t lease,
                                                const LogPosition& head) const;
  // Succeeds if the fence held at some moment during the call.
  absl::Status Confirm(Fence fence, const LogPosition& head) const;
  // Puts a part at `offset`, beyond `head`, where no reader looks. The last of an entry comes with
  // the new head, which commits them all at once.
  absl::Status Append(Fence fence, const LogPosition& head, uint64_t offset,
                      const std::string& part, const LogPosition* new_head) const;
  // Removes the parts that begin before `floor`, and returns the revision that did.
  absl::StatusOr<int64_t> Trim(Fence fence, uint64_t old_floor, uint64_t floor) const;

  // The parts that begin from one offset up to another. OUT_OF_RANGE if the first has been trimmed,
  // and DATA_LOSS if none begins there.
  absl::StatusOr<std::vector<std::string>> Read(uint64_t from, uint64_t to) const;

 private:
  Etcd& etcd_;
  const std::string prefix_;
};

}  // namespace berth
