#include "agent/runtime/docker/log_cursor.h"

#include <absl/strings/match.h>

#include <algorithm>
#include <utility>

namespace berth::agent {
namespace {

// The engine finds the start of its log sooner than it counts back this many records.
constexpr uint64_t kLargestWindow = 1'000'000;

}  // namespace

std::optional<int32_t> LogCursor::BeginRead() {
  is_whole_ = is_anchor_gone_ || window_ >= marks_.records() || window_ > kLargestWindow;
  has_run_start_ = is_whole_;
  left_to_skip_ = is_anchor_gone_ ? 0 : anchor().count();
  has_skipped_ = false;
  taken_ = 0;
  return is_whole_ ? std::nullopt : std::optional(static_cast<int32_t>(window_));
}

int64_t LogCursor::OldestNeeded() const {
  const v1::DockerLogMark& other = marks_.ends_with_err() ? marks_.out() : marks_.err();
  return std::min(
      {anchor().time_before(), anchor().time(), other.is_partial() ? other.time() : INT64_MAX});
}

LogCursor::Verdict LogCursor::Seek(const LogRecord& record) {
  has_skipped_ = true;
  if (IsAnchor(record)) {
    if (!has_run_start_) return Verdict::kGiveUp;
    --left_to_skip_;
    return Verdict::kSkip;
  }
  // The other stream's records can come between the pieces of a long line.
  has_run_start_ |= record.is_stderr == marks_.ends_with_err() ||
                    (anchor().count() == 1 && !anchor().is_partial());
  return Verdict::kSkip;
}

LogCursor::Verdict LogCursor::Judge(const LogRecord& record) {
  if (left_to_skip_ > 0) {
    if (record.time <= marks_.latest_time()) return Seek(record);
    // This record is surely new, so the read has begun after the anchor.
    if (!is_whole_) return Verdict::kGiveUp;
    left_to_skip_ = 0;
    is_anchor_gone_ = true;
  }
  v1::DockerLogMark& mark = record.is_stderr ? *marks_.mutable_err() : *marks_.mutable_out();
  mark.set_count(record.time == mark.time() && !is_anchor_gone_ ? mark.count() + 1 : 1);
  if (mark.count() == 1) mark.set_time_before(mark.time());
  mark.set_time(record.time);
  mark.set_is_partial(!absl::EndsWith(record.text, "\n"));
  marks_.set_ends_with_err(record.is_stderr);
  marks_.set_records(marks_.records() + 1);
  marks_.set_latest_time(std::max(marks_.latest_time(), record.time));
  ++taken_;
  return std::exchange(is_anchor_gone_, false) ? Verdict::kTakeAfterGap : Verdict::kTake;
}

bool LogCursor::EndRead() {
  if (left_to_skip_ == 0) {
    window_ = kLeastWindow + taken_ + taken_ / 2;
    return true;
  }
  if (is_whole_) {
    // An engine can show an empty log for a moment, which proves nothing.
    is_anchor_gone_ = has_skipped_;
    return !is_anchor_gone_;
  }
  window_ *= 4;
  return false;
}

}  // namespace berth::agent
