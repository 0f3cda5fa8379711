#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "storage/replication/etcd_log.h"

namespace berth {

// The offset below which a log of at most `max_bytes` should be trimmed. It is never beyond what a
// majority of the servers that have joined, running or not, has synced.
uint64_t TrimPoint(const LogSurvey& survey, uint64_t max_bytes);

// Keeps the log small during one leadership. Step is for one thread, and the rest for any.
class Trimmer {
 public:
  Trimmer(const EtcdLog& log, Fence fence, const LogSurvey& survey, uint64_t max_bytes)
      : log_(log), fence_(fence), max_bytes_(max_bytes), reclaimed_(survey.floor) {}

  // Trims and compacts, if either is due. Compacting can take seconds.
  absl::Status Step();

  // The room that the log takes in etcd. What is trimmed still counts until it has been compacted.
  uint64_t BytesUpTo(const LogPosition& head) const {
    return head.offset() - std::min(head.offset(), reclaimed_.load());
  }
  uint64_t max_bytes() const { return max_bytes_; }

 private:
  const EtcdLog& log_;
  const Fence fence_;
  const uint64_t max_bytes_;
  std::atomic<uint64_t> reclaimed_;
  // Nothing at first, since the last leader may have trimmed and got no further.
  std::optional<int64_t> compacted_revision_;
};

}  // namespace berth
