#include "storage/replication/trimmer.h"

#include <algorithm>
#include <functional>
#include <vector>

#include "base/status.h"

namespace berth {
namespace {

// etcd does nothing else while it removes a range, and leases must not run out meanwhile.
constexpr uint64_t kMaxTrimBytes = uint64_t{4} << 20;
// etcd's history also grows as servers come and go, so it is compacted after this many revisions
// even if nothing was trimmed.
constexpr int64_t kMaxUncompactedRevisions = 100'000;

}  // namespace

// An eighth of the limit is always kept, so that a server that restarts needs no checkpoint. Up to
// three quarters are kept for a running server that lags, which might otherwise never finish
// copying a checkpoint in time.
uint64_t TrimPoint(const LogState& log_state, uint64_t max_bytes) {
  if (log_state.synced.empty()) return 0;
  const auto keeping = [&](uint64_t bytes) {
    return log_state.head.offset() - std::min(log_state.head.offset(), bytes);
  };
  uint64_t wanted = keeping(max_bytes / 8);
  std::vector<uint64_t> offsets;
  for (const auto& [server, synced] : log_state.synced) {
    offsets.push_back(synced.offset());
    if (log_state.present.contains(server)) wanted = std::min(wanted, synced.offset());
  }
  std::ranges::sort(offsets, std::greater());
  return std::min(std::max(wanted, keeping(max_bytes / 4 * 3)), offsets[offsets.size() / 2]);
}

absl::Status Trimmer::Step() {
  ASSIGN_OR_RETURN(const LogState log_state, log_.ReadState());
  uint64_t floor = log_state.floor;
  int64_t revision = log_state.revision;
  const uint64_t point = TrimPoint(log_state, max_bytes_);
  // Each compaction reads all of etcd's keys, so the log is not trimmed for a small gain.
  if (point >= floor + max_bytes_ / 16 || BytesUpTo(log_state.head) >= max_bytes_) {
    while (floor < point) {
      const uint64_t next = std::min(point, floor + kMaxTrimBytes);
      ASSIGN_OR_RETURN(revision, log_.Trim(fence_, floor, next));
      floor = next;
    }
  }
  if (floor == reclaimed_ && compacted_revision_ &&
      revision < *compacted_revision_ + kMaxUncompactedRevisions) {
    return absl::OkStatus();
  }
  absl::Status compacted = log_.etcd().Compact(revision);
  if (!compacted.ok() && !absl::IsPermissionDenied(compacted)) return compacted;
  compacted_revision_ = revision;
  reclaimed_ = floor;
  return compacted;
}

}  // namespace berth
