#include <re2/re2.h>

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"
#include "scheduler/placement/query/query.h"
#include "scheduler/placement/query/query_tree.h"

namespace berth::query {
namespace {

// One pattern may use this much memory for its program and its caches.
constexpr int64_t kMaxPatternBytes = 256 << 10;
// This limits all of a query's patterns together, and so bounds the work for each byte of text.
constexpr int kMaxPatternInstructions = 5000;
constexpr size_t kMaxPatternErrorBytes = 120;

struct OperatorName {
  absl::string_view symbol;
  absl::string_view word;
  Operator op;
  bool negated = false;
};

// A symbol comes before any that is a prefix of it.
constexpr OperatorName kOperators[] = {
    {"==", "equals", Operator::kEquals},
    {"!=", "not_equals", Operator::kEquals, true},
    {"=~", "matches", Operator::kMatches},
    {"!~", "not_matches", Operator::kMatches, true},
    {"=", "equals", Operator::kEquals},
    {">=", "greater_than_equal", Operator::kAtLeast},
    {">", "greater_than", Operator::kGreater},
    {"<=", "less_than_equal", Operator::kAtMost},
    {"<", "less_than", Operator::kLess},
    {"exists", "exists", Operator::kExists},
    {"!exists", "not_exists", Operator::kExists, true},
    {"in", "in", Operator::kIn},
    {"!in", "not_in", Operator::kIn, true},
};

// The operators that a subject takes besides equality.
struct OperatorSet {
  bool ordering = false;
  bool lists_and_patterns = false;
  bool existence = false;
  absl::string_view description;

  bool Contains(Operator op) const {
    if (op == Operator::kEquals) return true;
    if (op == Operator::kExists) return existence;
    return op == Operator::kIn || op == Operator::kMatches ? lists_and_patterns : ordering;
  }
};

constexpr OperatorSet kEveryOperator = {true, true, true,
                                        "==, !=, <, <=, >, >=, in, !in, =~, !~, exists or !exists"};
constexpr OperatorSet kForGroups = {false, true, true,
                                    "==, !=, in, !in, =~, !~, exists or !exists"};
constexpr OperatorSet kForText = {false, true, false, "==, !=, in, !in, =~ or !~"};
constexpr OperatorSet kForAmounts = {true, false, false, "==, !=, <, <=, > or >="};

struct SubjectName {
  absl::string_view name;
  Subject subject;
  OperatorSet operators;
};

constexpr SubjectName kSubjects[] = {
    {"attribute:", Subject::kAttribute, kEveryOperator},
    {"task:group", Subject::kTaskGroup, kForGroups},
    {"agentConnected", Subject::kAgentConnected, kForText},
    {"ec2InstanceId", Subject::kEc2InstanceId, kForText},
    {"agentVersion", Subject::kAgentVersion, kForAmounts},
    {"runningTasksCount", Subject::kRunningTasksCount, kForAmounts},
    {"registeredAt", Subject::kRegisteredAt, kForAmounts},
};

bool IsNameCharacter(char character) {
  return absl::ascii_isalnum(character) || absl::StrContains("_-./\\:@", character);
}

std::optional<absl::Time> ParseDate(absl::string_view text) {
  // ParseTime alone would also take "infinite-future".
  if (text.empty() || !absl::ascii_isdigit(text.front())) return std::nullopt;
  for (const char* format :
       {"%E4Y-%m-%d", "%E4Y-%m-%d%Ez", "%E4Y-%m-%dT%H:%M:%E*S", "%E4Y-%m-%dT%H:%M:%E*S%Ez"}) {
    absl::Time time;
    if (absl::ParseTime(format, text, &time, nullptr)) return time;
  }
  return std::nullopt;
}

// The length of the unquoted value that `text` starts with. Parentheses that it opens are part of
// it, so that a pattern such as (g4|g5).* needs no quotes.
size_t BareValueLength(absl::string_view text, bool in_list) {
  int open = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const absl::string_view pair = text.substr(i, 2);
    if (absl::ascii_isspace(text[i]) || pair == "&&" || pair == "||") return i;
    if (in_list && (text[i] == ',' || text[i] == ']')) return i;
    if (pair == "\\(" || pair == "\\)" || pair == "\\\\") {
      ++i;
    } else if (text[i] == '(') {
      ++open;
    } else if (text[i] == ')' && --open < 0) {
      return i;
    }
  }
  return text.size();
}

// A recursive-descent parser. It has no separate lexer, since what a token is depends on where it
// stands. Between calls, `rest_` starts at a token or is empty.
class Parser {
 public:
  explicit Parser(absl::string_view expression) : expression_(expression), rest_(expression) {}

  absl::StatusOr<Node> ParseAll() {
    if (expression_.size() > Query::kMaxLength) {
      return ErrorAt(expression_.substr(Query::kMaxLength), "an expression may have at most ",
                     WithCommas(Query::kMaxLength), " bytes; shorten it");
    }
    Skip(0);
    ASSIGN_OR_RETURN(Node root, ParseChain(Node::Kind::kAnyOf, 0));
    if (!rest_.empty()) return Expected(R"("and", "or" or the end)");
    return root;
  }

 private:
  // Parses operands joined by "or", each of which is operands joined by "and".
  absl::StatusOr<Node> ParseChain(Node::Kind kind, int depth) {
    const bool any = kind == Node::Kind::kAnyOf;
    Node chain{.kind = kind};
    do {
      ASSIGN_OR_RETURN(Node operand,
                       any ? ParseChain(Node::Kind::kAllOf, depth) : ParseFactor(depth));
      chain.operands.push_back(std::move(operand));
    } while (any ? Take("or") || Take("||") : Take("and") || Take("&&"));
    if (chain.operands.size() == 1) return std::move(chain.operands.front());
    return chain;
  }

  absl::StatusOr<Node> ParseFactor(int depth) {
    const absl::string_view start = rest_;
    const bool negation = Take("not") || Take("!");
    if (!negation && !Take("(")) return ParseComparison();
    if (depth == Query::kMaxDepth) {
      return ErrorAt(start, "an expression may nest at most ", Query::kMaxDepth,
                     " deep; flatten it");
    }
    ASSIGN_OR_RETURN(Node node,
                     negation ? ParseFactor(depth + 1) : ParseChain(Node::Kind::kAnyOf, depth + 1));
    if (negation) {
      node.negated = !node.negated;
    } else if (!Take(")")) {
      return Expected(R"x("and", "or" or ")")x");
    }
    return node;
  }

  absl::StatusOr<Node> ParseComparison() {
    Node node;
    Comparison& comparison = node.comparison;
    ASSIGN_OR_RETURN(const OperatorSet allowed, ParseSubject(comparison));

    const absl::string_view start = rest_;
    const auto* name = std::ranges::find_if(
        kOperators, [&](const OperatorName& each) { return Take(each.symbol) || Take(each.word); });
    if (name == std::end(kOperators) || !allowed.Contains(name->op)) {
      return ExpectedAt(start, allowed.description);
    }
    comparison.op = name->op;
    node.negated = name->negated;

    if (name->op == Operator::kIn) {
      RETURN_IF_ERROR(ParseList(comparison));
    } else if (name->op == Operator::kMatches) {
      RETURN_IF_ERROR(ParsePattern(comparison));
    } else if (name->op != Operator::kExists) {
      RETURN_IF_ERROR(ParseValue(comparison));
    }
    return node;
  }

  absl::StatusOr<OperatorSet> ParseSubject(Comparison& comparison) {
    const size_t length = std::ranges::find_if_not(rest_, IsNameCharacter) - rest_.begin();
    absl::string_view word = rest_.substr(0, length);
    for (const SubjectName& each : kSubjects) {
      if (each.subject == Subject::kAttribute && absl::ConsumePrefix(&word, each.name)) {
        if (word.empty()) return ExpectedAt(rest_.substr(length), "an attribute's name");
        comparison.attribute_name = std::string(word);
      } else if (word != each.name) {
        continue;
      }
      comparison.subject = each.subject;
      Skip(length);
      return each.operators;
    }
    return Expected(
        "attribute:NAME, task:group, agentConnected, agentVersion, ec2InstanceId, registeredAt or "
        "runningTasksCount");
  }

  absl::Status ParseList(Comparison& comparison) {
    if (!Take("[")) return Expected("a list such as [a, b]");
    do {
      RETURN_IF_ERROR(ParseValue(comparison));
    } while (Take(","));
    return Take("]") ? absl::OkStatus() : Expected(R"("," or "]")");
  }

  absl::Status ParsePattern(Comparison& comparison) {
    const absl::string_view start = rest_;
    ASSIGN_OR_RETURN(const absl::string_view text, ParseText(comparison.op));
    RE2::Options options;
    options.set_log_errors(false);
    options.set_never_capture(true);
    options.set_max_mem(kMaxPatternBytes);
    comparison.pattern = std::make_shared<const RE2>(std::string(text), options);
    const RE2& pattern = *comparison.pattern;
    if (!pattern.ok() && pattern.error_code() != RE2::ErrorPatternTooLarge) {
      return ErrorAt(start, "expected a regular expression in RE2's syntax (",
                     Excerpt(pattern.error(), kMaxPatternErrorBytes), ")");
    }
    pattern_instructions_ += pattern.ProgramSize();
    if (!pattern.ok() || pattern_instructions_ > kMaxPatternInstructions) {
      return ErrorAt(start, "the regular expressions are too large; use smaller repeat counts");
    }
    return absl::OkStatus();
  }

  absl::Status ParseValue(Comparison& comparison) {
    const absl::string_view start = rest_;
    ASSIGN_OR_RETURN(const absl::string_view text, ParseText(comparison.op));
    comparison.texts.emplace_back(text);
    switch (comparison.subject) {
      case Subject::kAttribute:
        comparison.number = ParseNumber(text);
        comparison.version = ParseVersion(text);
        break;
      case Subject::kAgentConnected:
        if (text != "true" && text != "false") return ExpectedAt(start, "true or false");
        break;
      case Subject::kAgentVersion:
        comparison.version = ParseVersion(text);
        if (!comparison.version) return ExpectedAt(start, "a version such as 1.10.0");
        break;
      case Subject::kRunningTasksCount:
        comparison.number = ParseNumber(text);
        if (!comparison.number) return ExpectedAt(start, "a number");
        break;
      case Subject::kRegisteredAt: {
        const std::optional<absl::Time> time = ParseDate(text);
        if (!time) return ExpectedAt(start, "a date such as 2024-05-01 or 2024-05-01T10:00:00Z");
        comparison.time = *time;
        break;
      }
      case Subject::kTaskGroup:
      case Subject::kEc2InstanceId:
        break;
    }
    return absl::OkStatus();
  }

  // Parses a bare or quoted value. Quotes have no escapes, so that patterns can use backslashes.
  absl::StatusOr<absl::string_view> ParseText(Operator op) {
    if (absl::StartsWith(rest_, "'") || absl::StartsWith(rest_, "\"")) {
      const size_t close = rest_.find(rest_.front(), 1);
      if (close == absl::string_view::npos) {
        return ErrorAt(rest_, "expected a closing quote to match this one");
      }
      const absl::string_view text = rest_.substr(1, close - 1);
      Skip(close + 1);
      return text;
    }
    const absl::string_view text = rest_.substr(0, BareValueLength(rest_, op == Operator::kIn));
    // These are slips such as "===" or "== [a, b]", which would otherwise quietly match nothing.
    const absl::string_view slips = op == Operator::kMatches ? "=~" : "=~<>![(";
    if (text.empty() || absl::StrContains(slips, text.front())) return Expected("a value");
    Skip(text.size());
    return text;
  }

  // Consumes `token`, in any case, unless it is only the start of a longer word.
  bool Take(absl::string_view token) {
    if (!absl::StartsWithIgnoreCase(rest_, token)) return false;
    if (absl::ascii_isalpha(token.back()) && rest_.size() > token.size() &&
        IsNameCharacter(rest_[token.size()])) {
      return false;
    }
    Skip(token.size());
    return true;
  }

  void Skip(size_t length) { rest_ = absl::StripLeadingAsciiWhitespace(rest_.substr(length)); }

  absl::Status Expected(absl::string_view what) const { return ExpectedAt(rest_, what); }

  absl::Status ExpectedAt(absl::string_view tail, absl::string_view what) const {
    const absl::string_view found = tail.substr(0, tail.find_first_of(" \t\r\n", 1));
    return ErrorAt(tail, "expected ", what, ", found ", found.empty() ? "the end" : Quote(found));
  }

  // `tail` is the expression from the fault on.
  template <typename... Pieces>
  absl::Status ErrorAt(absl::string_view tail, const Pieces&... problem) const {
    const absl::string_view before = expression_.substr(0, expression_.size() - tail.size());
    return absl::InvalidArgumentError(
        absl::StrCat("column ", CountCharacters(before) + 1, ": ", problem...));
  }

  const absl::string_view expression_;
  absl::string_view rest_;
  int pattern_instructions_ = 0;
};

}  // namespace

absl::StatusOr<Node> ParseTree(absl::string_view expression) {
  return Parser(expression).ParseAll();
}

}  // namespace berth::query
