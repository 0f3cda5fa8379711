#pragma once

#include <cstdint>
#include <cstring>

#include "base/crypto.h"

namespace berth {

// Returns a random id for a log or a term.
inline uint64_t RandomId() {
  uint64_t id = 0;
  std::memcpy(&id, RandomBytes(sizeof id).data(), sizeof id);
  return id;
}

}  // namespace berth
