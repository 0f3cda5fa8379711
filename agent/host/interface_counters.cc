#include "agent/host/interface_counters.h"

#include <span>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/files.h"

namespace berth::agent {
namespace {

// A line of net/dev has the interface's name, and then this many columns for each direction.
constexpr size_t kColumnsPerDirection = 8;

InterfaceCounters::Direction ParseDirection(std::span<const absl::string_view> columns) {
  const auto count = [&](size_t column) {
    int64_t number = 0;
    return absl::SimpleAtoi(columns[column], &number) ? number : 0;
  };
  return {.bytes = count(0), .packets = count(1), .errors = count(2), .dropped = count(3)};
}

}  // namespace

std::vector<InterfaceCounters> ReadInterfaceCounters(const std::filesystem::path& process) {
  std::vector<InterfaceCounters> interfaces;
  const std::string table = ReadFile(process / "net/dev").value_or("");
  for (const absl::string_view line : absl::StrSplit(table, '\n')) {
    const std::vector<absl::string_view> words =
        absl::StrSplit(line, absl::ByAnyChar(" :"), absl::SkipEmpty());
    if (words.size() != 1 + 2 * kColumnsPerDirection || !absl::StartsWith(words[0], "eth"))
      continue;
    const auto columns = std::span(words).subspan(1);
    interfaces.push_back({.name = std::string(words[0]),
                          .received = ParseDirection(columns.first(kColumnsPerDirection)),
                          .sent = ParseDirection(columns.last(kColumnsPerDirection))});
  }
  return interfaces;
}

}  // namespace berth::agent
