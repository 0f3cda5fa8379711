#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"

namespace re2 {
class RE2;
}  // namespace re2

// The parsed form of a query: what query_parser.cc builds and query.cc evaluates.
namespace berth::query {

enum class Subject {
  kAttribute,
  kTaskGroup,
  kAgentConnected,
  kEc2InstanceId,
  kAgentVersion,
  kRunningTasksCount,
  kRegisteredAt,
};

// These are only the positive operators. A negative one is parsed as the negation of its opposite.
enum class Operator { kEquals, kIn, kMatches, kExists, kLess, kAtMost, kGreater, kAtLeast };

// "1.10", "v2.0.3" or "1.4.0-rc1". Missing parts are 0, and a prerelease precedes its release.
struct Version {
  std::array<uint32_t, 6> parts = {};
  bool released = true;
  std::string prerelease;

  std::strong_ordering operator<=>(const Version&) const = default;
};

std::optional<Version> ParseVersion(absl::string_view text);

// "16", "-1" or "7.5".
std::optional<double> ParseNumber(absl::string_view text);

// "SUBJECT OPERATOR VALUE". The value is converted once, to each form that the subject can use.
struct Comparison {
  Subject subject = Subject::kAttribute;
  std::string attribute_name;
  Operator op = Operator::kExists;

  std::vector<std::string> texts;
  std::shared_ptr<const re2::RE2> pattern;
  std::optional<double> number;
  std::optional<Version> version;
  absl::Time time;
};

struct Node {
  enum class Kind { kComparison, kAllOf, kAnyOf };

  Kind kind = Kind::kComparison;
  bool negated = false;
  Comparison comparison;       // For kComparison.
  std::vector<Node> operands;  // For the others.
};

// Returns the same errors as Query::Parse.
absl::StatusOr<Node> ParseTree(absl::string_view expression);

}  // namespace berth::query
