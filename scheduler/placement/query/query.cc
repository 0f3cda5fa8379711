#include "scheduler/placement/query/query.h"

#include <re2/re2.h>

#include <algorithm>
#include <charconv>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "scheduler/placement/query/query_tree.h"

namespace berth::query {

std::optional<Version> ParseVersion(absl::string_view text) {
  absl::ConsumePrefix(&text, "v");
  text = text.substr(0, text.find('+'));
  Version version;
  if (const size_t dash = text.find('-'); dash != absl::string_view::npos) {
    version.released = false;
    version.prerelease = std::string(text.substr(dash + 1));
    text = text.substr(0, dash);
  }
  size_t count = 0;
  for (const absl::string_view part : absl::StrSplit(text, '.')) {
    if (count == version.parts.size()) return std::nullopt;
    const auto [end, error] = std::from_chars(part.begin(), part.end(), version.parts[count++]);
    if (error != std::errc() || end != part.end()) return std::nullopt;
  }
  // Without this, the date 2024-05-01 would be a prerelease of version 2024.
  if (count == 1 && !version.released) return std::nullopt;
  return version;
}

std::optional<double> ParseNumber(absl::string_view text) {
  // SimpleAtod alone would also take "inf", "nan" and exponents.
  double number = 0;
  if (text.find_first_not_of("0123456789.-") != absl::string_view::npos ||
      !absl::SimpleAtod(text, &number)) {
    return std::nullopt;
  }
  return number;
}

namespace {

// Values that cannot be compared are unordered, which satisfies no operator.
bool Satisfies(Operator op, std::partial_ordering order) {
  switch (op) {
    case Operator::kLess:
      return std::is_lt(order);
    case Operator::kAtMost:
      return std::is_lteq(order);
    case Operator::kGreater:
      return std::is_gt(order);
    case Operator::kAtLeast:
      return std::is_gteq(order);
    default:
      return std::is_eq(order);
  }
}

// Orders `text` against the comparison's value: as numbers if both are, or else as versions. A word
// is neither above nor below a number, so that "unknown" does not pass for ">= 16".
std::partial_ordering Order(absl::string_view text, const Comparison& comparison) {
  if (comparison.number) {
    if (const auto number = ParseNumber(text)) return *number <=> *comparison.number;
  }
  if (comparison.version) {
    if (const auto version = ParseVersion(text)) return *version <=> *comparison.version;
  }
  if (comparison.number || comparison.version) return std::partial_ordering::unordered;
  return text.compare(comparison.texts.front()) <=> 0;
}

bool HoldsForText(const Comparison& comparison, absl::string_view text) {
  switch (comparison.op) {
    case Operator::kExists:
      return true;
    case Operator::kEquals:
    case Operator::kIn:
      return std::ranges::any_of(comparison.texts,
                                 [&](absl::string_view each) { return each == text; });
    case Operator::kMatches:
      return RE2::FullMatch(re2::StringPiece(text.data(), text.size()), *comparison.pattern);
    default:
      return Satisfies(comparison.op, Order(text, comparison));
  }
}

bool Holds(const Comparison& comparison, const QuerySubject& instance) {
  switch (comparison.subject) {
    case Subject::kAttribute: {
      const std::optional<absl::string_view> value = instance.Attribute(comparison.attribute_name);
      return value && HoldsForText(comparison, *value);
    }
    case Subject::kTaskGroup:
      return std::ranges::any_of(instance.TaskGroups(), [&](absl::string_view group) {
        return HoldsForText(comparison, group);
      });
    case Subject::kAgentConnected:
      return HoldsForText(comparison, instance.AgentConnected() ? "true" : "false");
    case Subject::kEc2InstanceId:
      return HoldsForText(comparison, instance.Ec2InstanceId());
    case Subject::kAgentVersion:
      return Satisfies(comparison.op, Order(instance.AgentVersion(), comparison));
    case Subject::kRunningTasksCount:
      return Satisfies(comparison.op, instance.RunningTasksCount() <=> *comparison.number);
    case Subject::kRegisteredAt:
      break;
  }
  return Satisfies(comparison.op, absl::ToUnixSeconds(instance.RegisteredAt()) <=>
                                      absl::ToUnixSeconds(comparison.time));
}

bool Holds(const Node& node, const QuerySubject& instance) {
  if (node.kind == Node::Kind::kComparison) return Holds(node.comparison, instance) != node.negated;
  const auto holds = [&](const Node& operand) { return Holds(operand, instance); };
  return (node.kind == Node::Kind::kAllOf
              ? std::ranges::all_of(node.operands, holds)
              : std::ranges::any_of(node.operands, holds)) != node.negated;
}

bool Reads(const Node& node, bool (*is_wanted)(Subject)) {
  if (node.kind == Node::Kind::kComparison) return is_wanted(node.comparison.subject);
  return std::ranges::any_of(node.operands,
                             [&](const Node& operand) { return Reads(operand, is_wanted); });
}

bool IsNotAttribute(Subject subject) { return subject != Subject::kAttribute; }

bool IsAboutTasks(Subject subject) {
  return subject == Subject::kTaskGroup || subject == Subject::kRunningTasksCount;
}

}  // namespace
}  // namespace berth::query

namespace berth {

struct Query::Tree {
  std::string text;
  bool reads_only_attributes = false;
  bool reads_tasks = false;
  query::Node root;
};

Query::Query(std::shared_ptr<const Tree> tree) : tree_(std::move(tree)) {}

absl::StatusOr<Query> Query::Parse(absl::string_view expression) {
  auto tree = std::make_shared<Tree>();
  ASSIGN_OR_RETURN(tree->root, query::ParseTree(expression));
  tree->text = std::string(expression);
  tree->reads_only_attributes = !query::Reads(tree->root, query::IsNotAttribute);
  tree->reads_tasks = query::Reads(tree->root, query::IsAboutTasks);
  return Query(std::move(tree));
}

bool Query::Matches(const QuerySubject& subject) const {
  return query::Holds(tree_->root, subject);
}

bool Query::ReadsOnlyAttributes() const { return tree_->reads_only_attributes; }

bool Query::ReadsTasks() const { return tree_->reads_tasks; }

const std::string& Query::text() const { return tree_->text; }

}  // namespace berth
