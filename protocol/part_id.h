#pragma once

#include <cstdint>
#include <string>

#include "absl/strings/escaping.h"
#include "absl/strings/string_view.h"

namespace berth {

// ECS names a task's parts with UUIDs. These follow from the task's 32 hexadecimal digits, so the
// server and the agent agree on them without storing any. Part 0 is the network attachment, and the
// containers follow. An id of another length is returned as it is.
inline std::string PartId(absl::string_view task_id, uint8_t part) {
  if (task_id.size() != 32) return std::string(task_id);
  std::string bytes = absl::HexStringToBytes(task_id);
  bytes.back() = static_cast<char>(bytes.back() ^ part);
  std::string uuid = absl::BytesToHexString(bytes);
  for (const size_t hyphen : {20, 16, 12, 8}) uuid.insert(hyphen, 1, '-');
  return uuid;
}

}  // namespace berth
