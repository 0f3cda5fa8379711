#include "server/logs/line_filter.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>
#include <re2/re2.h>

#include <algorithm>
#include <string>

#include "base/status.h"
#include "base/text.h"
#include "server/rpc/errors.h"
#include "server/rpc/field_rules.h"

namespace berth {
namespace {

absl::StatusOr<std::shared_ptr<const RE2>> CompileForLines(absl::string_view field,
                                                           const std::string& pattern) {
  RE2::Options options(RE2::Quiet);
  options.set_never_nl(true);
  options.set_never_capture(true);
  auto expression = std::make_shared<const RE2>("(?m)" + pattern, options);
  if (expression->ok()) return expression;
  return InvalidParameter(field, Quote(pattern), " is not a regular expression: ",
                          Printable(absl::StrReplaceAll(expression->error(), {{"(?m)", ""}})),
                          "; put a backslash before a character that stands for itself");
}

// Whether the expression may tell the start or the end of a block from that of a line.
bool NeedsLineAlone(absl::string_view pattern) {
  return RE2::PartialMatch({pattern.data(), pattern.size()}, R"(\\[Az]|\(\?[a-zA-Z]*-)");
}

// Removes one term from the start of `rest`, and returns the regular expression that it stands for.
absl::StatusOr<std::string> TakeFilterTerm(absl::string_view field, absl::string_view& rest) {
  const char mark = rest.empty() ? ' ' : rest.front();
  if (mark != '"' && mark != '%') {
    const std::string word(rest.substr(0, rest.find_first_of(" \t")));
    rest.remove_prefix(word.size());
    if (word.empty())
      return InvalidParameter(field, "has a ? or a - without a term; put it in double quotes");
    return RE2::QuoteMeta(word);
  }
  std::string term;
  for (size_t index = 1; index < rest.size(); ++index) {
    if (rest[index] == mark) {
      rest.remove_prefix(index + 1);
      return mark == '"' ? RE2::QuoteMeta(term) : term;
    }
    if (mark == '"' && rest[index] == '\\' && index + 1 < rest.size()) ++index;
    term += rest[index];
  }
  return InvalidParameter(field, Quote(rest), " is not closed; end it with ", std::string(1, mark));
}

}  // namespace

absl::StatusOr<LineFilter> LineFilter::FromRegex(absl::string_view field,
                                                 absl::string_view pattern) {
  RETURN_IF_ERROR(CheckLength(field, pattern, kMaxPatternCharacters));
  LineFilter filter;
  if (pattern.empty()) return filter;
  ASSIGN_OR_RETURN(filter.all_.emplace_back(), CompileForLines(field, std::string(pattern)));
  if (!NeedsLineAlone(pattern)) filter.lead_ = filter.all_.front();
  return filter;
}

absl::StatusOr<LineFilter> LineFilter::FromTerms(absl::string_view field,
                                                 absl::string_view pattern) {
  RETURN_IF_ERROR(CheckLength(field, pattern, kMaxPatternCharacters));
  absl::string_view rest = absl::StripAsciiWhitespace(pattern);
  if (absl::StartsWith(rest, "{") || absl::StartsWith(rest, "[")) {
    return InvalidParameter(
        field, Quote(pattern), " is a pattern for JSON or for columns, which Berth ",
        "does not match; use terms, a \"quoted phrase\" or a %regular expression%");
  }
  LineFilter filter;
  // AWS documents this pattern as the one that matches everything.
  if (rest == "\" \"") return filter;
  for (; !rest.empty(); rest = absl::StripLeadingAsciiWhitespace(rest)) {
    std::vector<Expression>& terms = absl::ConsumePrefix(&rest, "?")   ? filter.any_
                                     : absl::ConsumePrefix(&rest, "-") ? filter.none_
                                                                       : filter.all_;
    ASSIGN_OR_RETURN(const std::string term, TakeFilterTerm(field, rest));
    ASSIGN_OR_RETURN(terms.emplace_back(), CompileForLines(field, term));
    if (&terms == &filter.all_ && !NeedsLineAlone(term)) filter.lead_ = terms.back();
  }
  // As in CloudWatch, optional terms count only if there are no others.
  if (!filter.all_.empty() || !filter.none_.empty()) filter.any_.clear();
  return filter;
}

bool LineFilter::Matches(absl::string_view line) const {
  const auto is_in_line = [&](const Expression& term) {
    return RE2::PartialMatch({line.data(), line.size()}, *term);
  };
  return std::ranges::all_of(all_, is_in_line) && std::ranges::none_of(none_, is_in_line) &&
         (any_.empty() || std::ranges::any_of(any_, is_in_line));
}

std::vector<uint32_t> LineFilter::Choose(const LogLines& lines, size_t begin, size_t end) const {
  bool may_skip = lead_ != nullptr;
  for (size_t index = begin; may_skip && index < end; ++index)
    may_skip = lines[index].is_ended() && lines[index].kind != LineKind::kNotice;
  std::vector<uint32_t> chosen;
  const absl::string_view text = lines.text();
  for (size_t index = begin; index < end; ++index) {
    if (may_skip) {
      const char* start = lines[index].text.data();
      re2::StringPiece rest(start, text.data() + text.size() - start);
      re2::StringPiece found;
      if (!lead_->Match(rest, 0, rest.size(), RE2::UNANCHORED, &found, 1)) break;
      index = lines.IndexAt(found.data() - text.data());
      if (index >= end) break;
    }
    const LogLine line = lines[index];
    if (line.kind == LineKind::kNotice || Matches(line.without_newline()))
      chosen.push_back(static_cast<uint32_t>(index));
  }
  return chosen;
}

}  // namespace berth
