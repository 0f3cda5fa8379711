#pragma once

#include <absl/strings/str_cat.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "berth/store/v1/output.pb.h"

namespace berth {

using store::v1::LogOrigin;

// Consecutive lines of one stream, compressed together. Times are microseconds since 1970.
struct LogBlock {
  uint64_t end_line() const { return first_line + lines; }

  uint64_t first_line = 0;
  uint32_t lines = 0;
  uint32_t size = 0;
  int64_t first_time = 0;
  int64_t last_time = 0;
  int64_t received_at = 0;
  // The block is in memory until it is sealed, and then at an offset in the segment of this name.
  std::shared_ptr<const std::string> data;
  std::shared_ptr<const std::string> segment;
  uint32_t offset = 0;
  // If this is not 0, the block stands for that many lines which are gone. Its one line says so.
  uint64_t removed_lines = 0;
};

inline std::string LogStreamKey(absl::string_view task_id, absl::string_view container) {
  return absl::StrCat(task_id, "/", container);
}

// The output of one container. Its lines are numbered from 0, and their times never go back.
//
// Blocks can overlap, if a write that seemed to fail has landed after all. So a reader goes by the
// numbers of lines, and asks for the block that has the next one that it wants.
struct LogStream {
  std::string key() const { return LogStreamKey(origin.task_id(), origin.container()); }

  // Returns the first block that has this line or a later one.
  std::optional<LogBlock> BlockFrom(uint64_t line) const;
  // Returns the last block that has a line before this one.
  std::optional<LogBlock> BlockBefore(uint64_t line) const;

  // Returns a line that all lines from `time` on are at or after. It is exact to within a block.
  uint64_t LineFrom(int64_t time) const;
  // Returns a line that all lines before `time` are before. It is exact to within a block.
  uint64_t LineUntil(int64_t time) const;

  std::span<const LogBlock> unsealed() const;

  // Adds the block at the end, unless the stream has all of its lines.
  void Add(LogBlock block);

  LogOrigin origin;
  agent::v1::LogPosition position;  // It lacks the task and the container.
  int64_t changed_at = 0;
  std::vector<LogBlock> blocks;  // The sealed ones come first.
  // The stream is forgotten when this segment goes. It is null until the stream is first sealed.
  std::shared_ptr<const std::string> last_segment;
};

}  // namespace berth
