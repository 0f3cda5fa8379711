#include "server/config/value_matcher.h"

#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"
#include "server/rpc/errors.h"

namespace berth {
namespace {

using Operand = google::protobuf::Value;
using CompiledMatcher = absl::StatusOr<ValueMatcher>;

struct PatternOperator {
  absl::string_view name;
  CompiledMatcher (*compile)(const std::string& path, const Operand& operand);
};

// Returns the one of `operators` that is the only key of `object`, and that key's value.
absl::StatusOr<std::pair<PatternOperator, const Operand*>> ChooseOperator(
    const std::string& path, const Operand& object, std::span<const PatternOperator> operators) {
  const auto& fields = object.struct_value().fields();
  if (fields.size() != 1) return InvalidParameter(path, "must have exactly one operator");
  const auto& [name, operand] = *fields.begin();
  std::vector<absl::string_view> names;
  for (const PatternOperator& known : operators) {
    if (known.name == name) return std::pair(known, &operand);
    names.push_back(known.name);
  }
  return InvalidParameter(path, Quote(name), " is not an operator here; use one of ",
                          absl::StrJoin(names, ", "));
}

CompiledMatcher MatchExactly(const std::string& path, const Operand& operand) {
  switch (operand.kind_case()) {
    case Operand::kStringValue:
      return [text = operand.string_value()](const Node& value) {
        return value.quoted && value.text == text;
      };
    case Operand::kNumberValue:
      return
          [number = operand.number_value()](const Node& value) { return value.number() == number; };
    case Operand::kBoolValue:
      return [word = operand.bool_value() ? "true" : "false"](const Node& value) {
        return !value.quoted && value.text == word;
      };
    case Operand::kNullValue:
      return [](const Node& value) { return value.kind == Node::Kind::kNull; };
    default:
      return InvalidParameter(path, "must be a single value");
  }
}

template <bool (*kCompare)(absl::string_view, absl::string_view)>
CompiledMatcher MatchText(const std::string& path, const Operand& operand) {
  if (!operand.has_string_value())
    return InvalidParameter(path, "must be a string; put a number in quotes");
  return [text = operand.string_value()](const Node& value) {
    return value.quoted && kCompare(value.text, text);
  };
}

// A prefix or a suffix is a string, or {equals-ignore-case: STRING}.
template <auto kCompare, auto kCompareIgnoringCase>
CompiledMatcher MatchAffix(const std::string& path, const Operand& operand) {
  if (!operand.has_struct_value()) return MatchText<kCompare>(path, operand);
  const std::array inner{PatternOperator{"equals-ignore-case", MatchText<kCompareIgnoringCase>}};
  ASSIGN_OR_RETURN(const auto chosen, ChooseOperator(path, operand, inner));
  return chosen.first.compile(absl::StrCat(path, ".", chosen.first.name), *chosen.second);
}

// `pieces` are the texts before, between and after a wildcard's asterisks. Taking the earliest
// place for each leaves the most for the rest, so nothing needs to be tried twice.
bool FitsPieces(absl::string_view text, std::span<const std::string> pieces) {
  if (pieces.size() == 1) return text == pieces.front();
  if (!absl::ConsumePrefix(&text, pieces.front()) || !absl::ConsumeSuffix(&text, pieces.back()))
    return false;
  for (const std::string& piece : pieces.subspan(1, pieces.size() - 2)) {
    const size_t at = text.find(piece);
    if (at == absl::string_view::npos) return false;
    text.remove_prefix(at + piece.size());
  }
  return true;
}

CompiledMatcher MatchWildcard(const std::string& path, const Operand& operand) {
  if (!operand.has_string_value()) return InvalidParameter(path, "must be a string, such as web-*");
  std::vector<std::string> pieces(1);
  for (absl::string_view rest = operand.string_value(); !rest.empty(); rest.remove_prefix(1)) {
    if (absl::StartsWith(rest, "**")) return InvalidParameter(path, "has two * in a row; use one");
    if (rest.front() == '*') {
      pieces.emplace_back();
      continue;
    }
    if (absl::ConsumePrefix(&rest, "\\") && rest.find_first_of("*\\") != 0)
      return InvalidParameter(path, "has a backslash that escapes neither * nor a backslash");
    pieces.back() += rest.front();
  }
  return [pieces](const Node& value) { return value.quoted && FitsPieces(value.text, pieces); };
}

CompiledMatcher MatchNumeric(const std::string& path, const Operand& operand) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const auto& terms = operand.list_value().values();
  double least = -kInfinity;
  double most = kInfinity;
  int taken = 0;
  const auto take = [&](absl::string_view comparison) -> std::optional<double> {
    if (taken + 2 > terms.size() || terms[taken].string_value() != comparison ||
        !terms[taken + 1].has_number_value()) {
      return std::nullopt;
    }
    taken += 2;
    return terms[taken - 1].number_value();
  };
  if (const auto exact = take("=")) {
    least = most = *exact;
  } else {
    const auto from = take(">=");
    const auto above = from ? std::nullopt : take(">");
    const auto up_to = take("<=");
    const auto below = up_to ? std::nullopt : take("<");
    least = above ? std::nextafter(*above, kInfinity) : from.value_or(least);
    most = below ? std::nextafter(*below, -kInfinity) : up_to.value_or(most);
  }
  if (taken == 0 || taken != terms.size() || least > most) {
    return InvalidParameter(path,
                            R"(must be a comparison such as ["=", 1] or [">", 0], or a range )",
                            R"(with its lower end first, such as [">", 0, "<=", 5])");
  }
  return [least, most](const Node& value) {
    const std::optional<double> number = value.number();
    return number && *number >= least && *number <= most;
  };
}

// Returns an IPv4 or IPv6 address as a string of ones and zeros, which is empty for other text.
std::string BitsOfAddress(const std::string& text) {
  const bool is_v6 = absl::StrContains(text, ':');
  std::array<unsigned char, sizeof(in6_addr)> bytes{};
  if (inet_pton(is_v6 ? AF_INET6 : AF_INET, text.c_str(), bytes.data()) != 1) return "";
  std::string bits(is_v6 ? 128 : 32, '0');
  for (size_t bit = 0; bit < bits.size(); ++bit) {
    if ((bytes[bit / 8] & (0x80U >> (bit % 8))) != 0) bits[bit] = '1';
  }
  return bits;
}

CompiledMatcher MatchCidr(const std::string& path, const Operand& operand) {
  const std::pair<std::string, std::string> parts =
      absl::StrSplit(operand.string_value(), absl::MaxSplits('/', 1));
  const std::string range = BitsOfAddress(parts.first);
  size_t length = 0;
  if (range.empty() || !absl::SimpleAtoi(parts.second, &length) || length > range.size())
    return InvalidParameter(path, "must be a range of addresses, such as 10.0.0.0/24");
  return [size = range.size(), prefix = range.substr(0, length)](const Node& value) {
    const std::string address = BitsOfAddress(value.text);
    return address.size() == size && absl::StartsWith(address, prefix);
  };
}

CompiledMatcher MatchExistence(const std::string& path, const Operand& operand) {
  if (!operand.has_bool_value()) return InvalidParameter(path, "must be true or false");
  return [wanted = operand.bool_value()](const Node& /*value*/) { return wanted; };
}

// The operand is a value or a list of values, either alone or under one of these operators.
CompiledMatcher MatchAnythingBut(const std::string& path, const Operand& operand) {
  constexpr std::array kNegatable{
      PatternOperator{"prefix", MatchText<absl::StartsWith>},
      PatternOperator{"suffix", MatchText<absl::EndsWith>},
      PatternOperator{"equals-ignore-case", MatchText<absl::EqualsIgnoreCase>},
      PatternOperator{"wildcard", MatchWildcard}};
  std::pair chosen(PatternOperator{"", MatchExactly}, &operand);
  if (operand.has_struct_value()) {
    ASSIGN_OR_RETURN(chosen, ChooseOperator(path, operand, kNegatable));
  }
  std::vector<Operand> values{*chosen.second};
  if (chosen.second->has_list_value()) {
    const auto& listed = chosen.second->list_value().values();
    values.assign(listed.begin(), listed.end());
  }
  if (values.empty()) return InvalidParameter(path, "is empty; give the values that do not match");
  std::vector<ValueMatcher> excluded;
  for (const Operand& value : values) {
    ASSIGN_OR_RETURN(excluded.emplace_back(), chosen.first.compile(path, value));
  }
  return [excluded](const Node& value) {
    return std::ranges::none_of(excluded, [&](const ValueMatcher& match) { return match(value); });
  };
}

constexpr std::array kPatternOperators{
    PatternOperator{"prefix", MatchAffix<absl::StartsWith, absl::StartsWithIgnoreCase>},
    PatternOperator{"suffix", MatchAffix<absl::EndsWith, absl::EndsWithIgnoreCase>},
    PatternOperator{"equals-ignore-case", MatchText<absl::EqualsIgnoreCase>},
    PatternOperator{"wildcard", MatchWildcard},
    PatternOperator{"anything-but", MatchAnythingBut},
    PatternOperator{"numeric", MatchNumeric},
    PatternOperator{"cidr", MatchCidr},
    PatternOperator{"exists", MatchExistence}};

}  // namespace

absl::StatusOr<ValueMatcher> CompileMatcher(const std::string& path,
                                            const google::protobuf::Value& entry) {
  if (!entry.has_struct_value()) return MatchExactly(path, entry);
  ASSIGN_OR_RETURN(const auto chosen, ChooseOperator(path, entry, kPatternOperators));
  return chosen.first.compile(absl::StrCat(path, ".", chosen.first.name), *chosen.second);
}

bool MatchesAbsence(const google::protobuf::Value& entry) {
  const auto& fields = entry.struct_value().fields();
  const auto exists = fields.find("exists");
  return exists != fields.end() && !exists->second.bool_value();
}

}  // namespace berth
