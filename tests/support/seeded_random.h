#pragma once

#include <cstdint>
#include <initializer_list>
#include <iterator>

#include "absl/time/time.h"
#include "model/ids.h"

namespace berth {

// Random choices that are the same for a seed with every standard library.
class SeededRandom {
 public:
  explicit SeededRandom(uint64_t seed) : random_(seed) {}

  uint64_t Seed() { return random_(); }
  int Below(size_t bound) { return static_cast<int>(random_() % bound); }
  bool OneIn(size_t odds) { return Below(odds) == 0; }
  absl::Duration UpTo(absl::Duration most) {
    return absl::Microseconds(random_() % (absl::ToInt64Microseconds(most) + 1));
  }
  template <typename T>
  T OneOf(std::initializer_list<T> choices) {
    return choices.begin()[Below(choices.size())];
  }
  // Requires that there is one.
  template <typename Range>
  auto& Among(Range& range) {
    return *std::next(range.begin(), Below(range.size()));
  }

 private:
  Random random_;
};

}  // namespace berth
