#include "agent/runtime/docker/dynamic_port_range.h"

#include <algorithm>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace berth::agent {
namespace {

struct PortSpan {
  bool operator==(const PortSpan&) const = default;
  int32_t size() const { return last - first + 1; }

  int32_t first = 0;
  int32_t last = -1;
};

constexpr PortSpan kLinuxDefaultPorts{32768, 60999};

PortSpan ParseEphemeralRange(absl::string_view text) {
  const std::pair<absl::string_view, absl::string_view> ends = absl::StrSplit(text, '\t');
  PortSpan span;
  return absl::SimpleAtoi(ends.first, &span.first) && absl::SimpleAtoi(ends.second, &span.last)
             ? span
             : kLinuxDefaultPorts;
}

}  // namespace

std::string DynamicPortRange(absl::string_view ephemeral_range, std::vector<int32_t> booked) {
  const PortSpan whole = ParseEphemeralRange(ephemeral_range);
  booked.push_back(whole.last + 1);
  std::ranges::sort(booked);
  PortSpan widest;
  int32_t first = whole.first;
  for (const int32_t port : booked) {
    const PortSpan gap{first, std::min(port - 1, whole.last)};
    if (gap.size() > widest.size()) widest = gap;
    first = std::max(first, port + 1);
  }
  return widest == whole || widest.size() == 0 ? "" : absl::StrCat(widest.first, "-", widest.last);
}

}  // namespace berth::agent
