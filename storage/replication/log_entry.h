#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "model/keys.h"

// Converts batches of writes to and from the parts that a log entry is stored as.
namespace berth {

struct LogEntry {
  uint64_t previous_term = 0;
  uint64_t term = 0;
  Batch writes;
};

// Returns the entry as encoded LogParts, none of which is larger than `max_part_bytes`.
std::vector<std::string> EncodeEntry(const LogEntry& entry, size_t max_part_bytes);

// Takes a log's parts in order, and returns each entry once its last part has arrived.
class EntryDecoder {
 public:
  absl::StatusOr<std::optional<LogEntry>> Add(const std::string& encoded);

 private:
  std::string data_;
};

}  // namespace berth
