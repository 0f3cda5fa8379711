#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <random>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/string_view.h"
#include "model/keys.h"

namespace berth {

// The server's only source of random numbers. Its output is the same on every platform, so a seed
// replays exactly.
using Random = std::mt19937_64;

// 128 random bits, written as 32 hexadecimal digits. Ids sort as their text does.
template <typename Kind>
struct Id {
  static constexpr size_t kBytes = 16;
  static constexpr size_t kDigits = 32;

  static Id Generate(Random& random) { return {random(), random()}; }

  static std::optional<Id> FromBytes(absl::string_view bytes) {
    if (bytes.size() != kBytes) return std::nullopt;
    return Id{ReadBigEndian(bytes), ReadBigEndian(bytes.substr(8))};
  }

  static std::optional<Id> Parse(absl::string_view text) {
    if (text.size() != kDigits) return std::nullopt;
    for (const char digit : text) {
      if (!absl::ascii_isxdigit(digit)) return std::nullopt;
    }
    return FromBytes(absl::HexStringToBytes(text));
  }

  std::string ToBytes() const { return BigEndian(high).append(BigEndian(low)); }
  std::string ToString() const { return absl::BytesToHexString(ToBytes()); }

  // Returns the first eight digits, by which people refer to the id.
  std::string Short() const { return ToString().substr(0, 8); }

  auto operator<=>(const Id&) const = default;

  template <typename H>
  friend H AbslHashValue(H hash, const Id& id) {
    return H::combine(std::move(hash), id.high, id.low);
  }

  uint64_t high = 0;
  uint64_t low = 0;
};

using TaskId = Id<struct TaskKind>;
using InstanceId = Id<struct InstanceKind>;

}  // namespace berth
