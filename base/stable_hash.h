#pragma once

#include <concepts>
#include <cstdint>

#include "absl/strings/string_view.h"

namespace berth {

// Returns the FNV-1a hash of `bytes`, in 32 or 64 bits. It is the same in every process and
// release, so it may be stored. It is no defence against input that was chosen to collide.
template <std::unsigned_integral Word>
requires(sizeof(Word) == 4 || sizeof(Word) == 8) constexpr Word
    StableHash(absl::string_view bytes) {
  constexpr auto kPrime = static_cast<Word>(sizeof(Word) == 4 ? 0x01000193 : 0x100000001B3);
  auto hash = static_cast<Word>(sizeof(Word) == 4 ? 0x811C9DC5 : 0xCBF29CE484222325);
  for (const char byte : bytes) hash = (hash ^ static_cast<uint8_t>(byte)) * kPrime;
  return hash;
}

}  // namespace berth
