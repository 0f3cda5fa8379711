#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "storage/replication/etcd_log.h"

namespace berth {

// Returns the offset below which a log limited to `max_bytes` should be trimmed. It never exceeds
// what a majority of the servers that have joined, running or not, has synced.
uint64_t TrimPoint(const LogState& log_state, uint64_t max_bytes);

// Keeps the log small during one leadership. Only one thread may call Step, and any may call the
// rest.
class Trimmer {
 public:
  Trimmer(const EtcdLog& log, Fence fence, const LogState& log_state, uint64_t max_bytes)
      : log_(log), fence_(fence), max_bytes_(max_bytes), reclaimed_(log_state.floor) {}

  // Trims and compacts, if either is due. Compacting can take seconds. PERMISSION_DENIED means that
  // the log was trimmed, and that compacting is left to etcd itself.
  absl::Status Step();

  // Returns how many bytes the log takes in etcd. Trimmed parts still count until they have been
  // compacted.
  uint64_t BytesUpTo(const LogPosition& head) const {
    return head.offset() - std::min(head.offset(), reclaimed_.load());
  }
  uint64_t max_bytes() const { return max_bytes_; }

 private:
  const EtcdLog& log_;
  const Fence fence_;
  const uint64_t max_bytes_;
  std::atomic<uint64_t> reclaimed_;
  // This starts empty, because the previous leader may have trimmed the log without compacting it.
  std::optional<int64_t> compacted_revision_;
};

}  // namespace berth
