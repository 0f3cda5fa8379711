#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "server/logs/line_filter.h"
#include "server/logs/log_store.h"

namespace berth {

// The lines of one block that a search has chosen.
struct FoundLines {
  size_t size() const { return chosen.size(); }
  LogLine operator[](size_t index) const { return lines[chosen[index]]; }
  uint64_t NumberOf(size_t index) const { return block.first_line + chosen[index]; }

  LogBlock block;
  LogLines lines;
  std::vector<uint32_t> chosen;
};

// The lines that a reader wants. Each call blocks, and reads one block at most.
struct LineSearch {
  // Returns what the block has from `first_line` on, and before `end_line`.
  absl::StatusOr<FoundLines> In(const LogStore& store, const LogBlock& block, uint64_t first_line,
                                uint64_t end_line = UINT64_MAX) const;
  // These search the stream's next block from `line` on, or before it. They return nothing if it
  // has no more within the times.
  absl::StatusOr<std::optional<FoundLines>> From(const LogStore& store, const std::string& key,
                                                 uint64_t line) const;
  absl::StatusOr<std::optional<FoundLines>> Before(const LogStore& store, const std::string& key,
                                                   uint64_t line) const;

  // In microseconds since 1970. A line at `until` is left out.
  int64_t since = 0;
  int64_t until = INT64_MAX;
  LineFilter filter;
};

}  // namespace berth
