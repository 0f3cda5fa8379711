#pragma once

#include <cstdint>
#include <tuple>

namespace berth {

// A position in the order of waiting work: by priority, then by rank, then by age. The lowest
// position goes first.
struct QueuePosition {
  // Returns the position behind all work of this priority that already waits.
  static QueuePosition Last(int32_t priority) { return {-priority, UINT64_MAX, INT64_MAX}; }

  // These two lie before and behind all work.
  static constexpr QueuePosition Front() { return {INT32_MIN, 0, INT64_MIN}; }
  static constexpr QueuePosition Back() { return {INT32_MAX, UINT64_MAX, INT64_MAX}; }

  bool operator==(const QueuePosition&) const = default;
  auto operator<=>(const QueuePosition& other) const {
    return std::tie(negated_priority, rank, ordinal) <=>
           std::tie(other.negated_priority, other.rank, other.ordinal);
  }

  int32_t negated_priority = 0;
  uint64_t ordinal = 0;
  int64_t rank = 0;  // Only fair-share queues set it.
};

}  // namespace berth
