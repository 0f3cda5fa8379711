#include "agent/runtime/docker/log_cursor.h"

#include <absl/strings/match.h>

#include <utility>

namespace berth::agent {
namespace {

// The two streams' records can be this far out of order.
constexpr int64_t kStreamSkewNanos = 1'000'000'000;
// Docker takes longer than this to fill a whole file of its log.
constexpr int64_t kSuspectJumpNanos = 100'000'000;

}  // namespace

int64_t LogCursor::BeginRead(absl::Time now) {
  begun_at_ = absl::ToUnixNanos(now);
  last_read_at_ = 0;
  is_first_ = true;
  left_to_skip_ = {marks_.out().count(), marks_.err().count()};
  int64_t since = newest();
  // The rest of a line that is not ended has the time of its first piece.
  for (const v1::DockerLogMark* mark : {&marks_.out(), &marks_.err()}) {
    if (mark->is_partial()) since = std::min(since, mark->time());
  }
  return std::max<int64_t>(since - kStreamSkewNanos, 0) / 1000;
}

// Once a mark has been passed, times no longer count, so a clock that steps back loses nothing.
bool LogCursor::IsTaken(const LogRecord& record, const v1::DockerLogMark& mark) {
  uint64_t& left = left_to_skip_[record.is_stderr ? 1 : 0];
  if (record.time > mark.time()) left = 0;
  if (left == 0) return false;
  if (record.time == mark.time()) --left;
  return true;
}

LogCursor::Verdict LogCursor::Judge(const LogRecord& record, absl::Time now) {
  v1::DockerLogMark& mark = record.is_stderr ? *marks_.mutable_err() : *marks_.mutable_out();
  const bool is_first = std::exchange(is_first_, false);
  const int64_t previous_read_at = std::exchange(last_read_at_, absl::ToUnixNanos(now));
  if (IsTaken(record, mark)) return Verdict::kSkip;
  if (record.time > begun_at_ && record.time < previous_read_at &&
      record.time - newest() >= kSuspectJumpNanos)
    return Verdict::kReadAgain;
  const bool follows_gap = is_first && newest() != 0;
  mark.set_count(record.time == mark.time() ? mark.count() + 1 : 1);
  mark.set_time(record.time);
  mark.set_is_partial(!absl::EndsWith(record.text, "\n"));
  return follows_gap ? Verdict::kTakeAfterGap : Verdict::kTake;
}

}  // namespace berth::agent
