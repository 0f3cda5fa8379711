#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "agent/runtime/docker/log_decoder.h"
#include "berth/agent/v1/output.pb.h"

namespace berth::agent {

// Takes each record of a container's log exactly once, over any number of reads.
//
// A read that follows Docker's log repeats and skips records when the log is rotated, so no record
// is taken from one. Each read here asks for the log's last records as they are, finds among them
// the one that was last taken, and takes the rest. If that anchor is not there, the next read asks
// for more. If it is not in the whole log, it has been rotated away, and maybe more.
//
// Docker gives a record no number, so the anchor is known by its time in nanoseconds. Nothing
// relies on times rising, so a clock that steps back does no harm.
class LogCursor {
 public:
  enum class Verdict { kSkip, kTake, kTakeAfterGap, kGiveUp };

  // `encoded` is a result of Encode, or empty for the start of the log.
  explicit LogCursor(const std::string& encoded) { marks_.ParseFromString(encoded); }
  std::string Encode() const { return marks_.SerializeAsString(); }

  // Returns how many of the last records to ask for, or nothing for all.
  std::optional<int32_t> BeginRead();
  // After kGiveUp, the rest of this read must be dropped.
  Verdict Judge(const LogRecord& record);
  // Call it when a read has ended or was given up. Returns false if another is needed at once.
  bool EndRead();

  // Returns the time of the oldest record that a read needs in order to find its place, or that a
  // long line's further pieces will have.
  int64_t OldestNeeded() const;
  // Returns whether the record looks like the last one that was taken.
  bool IsAnchor(const LogRecord& record) const {
    return record.is_stderr == marks_.ends_with_err() && record.time == anchor().time();
  }

 private:
  static constexpr uint64_t kLeastWindow = 8;

  const v1::DockerLogMark& anchor() const {
    return marks_.ends_with_err() ? marks_.err() : marks_.out();
  }
  Verdict Seek(const LogRecord& record);

  v1::DockerLogCursor marks_;
  uint64_t window_ = kLeastWindow;
  bool is_anchor_gone_ = false;
  // The rest are about the present read.
  bool is_whole_ = false;
  bool has_run_start_ = false;  // It has the first of the records that share the anchor's time.
  uint64_t left_to_skip_ = 0;   // Of those records. The rest of the read is new at 0.
  bool has_skipped_ = false;
  uint64_t taken_ = 0;
};

}  // namespace berth::agent
