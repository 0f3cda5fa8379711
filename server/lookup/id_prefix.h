#pragma once

#include <optional>
#include <string>

namespace berth {

// Returns the lowest id that starts with `prefix`.
template <typename IdType>
std::optional<IdType> LowestIdWithPrefix(std::string prefix) {
  if (prefix.size() < IdType::kDigits) prefix.resize(IdType::kDigits, '0');
  return IdType::Parse(prefix);
}

}  // namespace berth
