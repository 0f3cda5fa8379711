#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

// The store's keys. They are part of its format: a change here needs a new format version.
namespace berth {

// A key's first byte is the id of its table. Every id is in this range, in future formats too.
inline constexpr char kFirstTableId = '0';
inline constexpr char kLastTableId = 'z';

// Returns eight bytes that sort as the number does.
inline std::string BigEndian(uint64_t number) {
  std::string bytes(8, '\0');
  for (int i = 7; i >= 0; --i, number >>= 8) bytes[i] = static_cast<char>(number);
  return bytes;
}

inline uint64_t ReadBigEndian(absl::string_view bytes) {
  uint64_t number = 0;
  for (const char byte : bytes.substr(0, 8)) number = number << 8 | static_cast<uint8_t>(byte);
  return number;
}

// Returns the store's key for the row that has `key` within its table.
inline std::string RowKey(char table_id, absl::string_view key = {}) {
  return std::string(1, table_id).append(key.data(), key.size());
}

// Joins two parts of a key with a NUL, which sorts before any character of a name.
inline std::string Joined(absl::string_view first, absl::string_view second) {
  return std::string(first).append(1, '\0').append(second.data(), second.size());
}

// The new value of one row. Without a value, the row is erased.
struct Write {
  std::string key;
  std::optional<std::string> value;
};

// Writes that reach the disk together or not at all.
using Batch = std::vector<Write>;

}  // namespace berth
