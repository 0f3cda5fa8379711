#pragma once

#include <absl/time/time.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>

#include "agent/runtime/docker/log_decoder.h"
#include "berth/agent/v1/output.pb.h"

namespace berth::agent {

// Takes each record of a container's log exactly once, over any number of reads.
//
// Docker gives a record no number, and times rise only within standard output and within standard
// error. So the cursor has the last record of each. A read asks for a little more than it needs,
// and skips up to those two. If it has nothing to skip, they have been rotated away, and maybe
// more.
//
// A read that follows the log and falls a whole file behind is moved on to the newest file, with no
// warning. That shows as a jump in time, to a record that was written while the one before it was
// still unread. A new read holds all of the files open, and so finds whatever was passed over.
class LogCursor {
 public:
  enum class Verdict { kSkip, kTake, kTakeAfterGap, kReadAgain };

  // `encoded` is a result of Encode, or empty for the start of the log.
  explicit LogCursor(const std::string& encoded) { marks_.ParseFromString(encoded); }
  std::string Encode() const { return marks_.SerializeAsString(); }

  // Returns the time from which to ask for records, in microseconds.
  int64_t BeginRead(absl::Time now);
  // After kReadAgain, the rest of this read must be dropped.
  Verdict Judge(const LogRecord& record, absl::Time now);

 private:
  // Returns whether an earlier read has taken the record.
  bool IsTaken(const LogRecord& record, const v1::DockerLogMark& mark);
  int64_t newest() const { return std::max(marks_.out().time(), marks_.err().time()); }

  v1::DockerLogCursor marks_;
  // The rest are about the present read. Times are in nanoseconds.
  std::array<uint64_t, 2> left_to_skip_{};  // Of the records with each mark's time.
  bool is_first_ = true;
  int64_t begun_at_ = 0;
  int64_t last_read_at_ = 0;
};

}  // namespace berth::agent
