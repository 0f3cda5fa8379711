#include "codec/spelling.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"

namespace berth {
namespace {

constexpr size_t kMaxComparedBytes = 64;
constexpr size_t kShortestAbbreviation = 3;

// Insertions, deletions, replacements and swaps of neighbours each count as one.
size_t EditDistance(absl::string_view from, absl::string_view to) {
  std::vector<std::vector<size_t>> cost(from.size() + 1, std::vector<size_t>(to.size() + 1));
  std::iota(cost[0].begin(), cost[0].end(), 0);
  for (size_t i = 1; i <= from.size(); ++i) {
    cost[i][0] = i;
    for (size_t j = 1; j <= to.size(); ++j) {
      cost[i][j] = std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1,
                             cost[i - 1][j - 1] + (from[i - 1] == to[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && from[i - 1] == to[j - 2] && from[i - 2] == to[j - 1]) {
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
      }
    }
  }
  return cost[from.size()][to.size()];
}

}  // namespace

NearestName FindNearestName(absl::string_view typed, std::span<const absl::string_view> names) {
  const std::string wanted = absl::AsciiStrToLower(typed.substr(0, kMaxComparedBytes));
  NearestName nearest;
  size_t least = std::numeric_limits<size_t>::max();
  for (const absl::string_view name : names) {
    const std::string candidate = absl::AsciiStrToLower(name);
    const size_t distance = EditDistance(wanted, candidate);
    // Abbreviations such as "env" and "ports" are many edits away from their fields, but obvious to
    // a person.
    const absl::string_view stem = absl::StripSuffix(wanted, "s");
    const bool abbreviates =
        stem.size() >= kShortestAbbreviation && absl::StartsWith(candidate, stem);
    const bool is_close = abbreviates || distance <= std::max<size_t>(1, candidate.size() / 3);
    if (is_close == nearest.is_close ? distance < least : is_close) {
      nearest = {name, is_close};
      least = distance;
    }
  }
  return nearest;
}

}  // namespace berth
