#pragma once

#include <span>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/text.h"

namespace berth {

// Joins names as "a", "a and b" or "a, b and c". Beyond `most_named` names, it gives "a, b, c, d, e
// and 1,200 more".
inline std::string Listed(std::span<const std::string> names, size_t most_named = 5) {
  if (names.size() < 2) return absl::StrJoin(names, "");
  const size_t first = std::min(names.size() - 1, most_named);
  const auto rest = static_cast<int64_t>(names.size() - first);
  return absl::StrCat(absl::StrJoin(names.first(first), ", "), " and ",
                      rest == 1 ? names.back() : WithCommas(rest) + " more");
}

}  // namespace berth
