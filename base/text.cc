#include "base/text.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"

namespace berth {
namespace {

constexpr size_t kMaxQuotedBytes = 120;

bool IsContinuation(char byte) { return (static_cast<unsigned char>(byte) & 0xC0) == 0x80; }

}  // namespace

size_t PrintableLength(absl::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7F ? 1 : 0;
  if (lead < 0xC2 || lead > 0xF4) return 0;
  const size_t length = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  if (text.size() < length) return 0;
  uint32_t code = lead & (0x7FU >> length);
  for (size_t i = 1; i < length; ++i) {
    if (!IsContinuation(text[i])) return 0;
    code = code << 6 | (static_cast<unsigned char>(text[i]) & 0x3FU);
  }
  // The lower bounds exclude overlong forms, and the controls U+0080 to U+009F.
  const uint32_t lowest = length == 2 ? 0xA0 : length == 3 ? 0x800 : 0x10000;
  const bool surrogate = code >= 0xD800 && code <= 0xDFFF;
  return code >= lowest && code <= 0x10FFFF && !surrogate ? length : 0;
}

std::string Printable(absl::string_view text) {
  std::string result;
  result.reserve(text.size());
  while (!text.empty()) {
    const size_t length = PrintableLength(text);
    if (length > 0) {
      result.append(text.data(), length);
    } else if (text[0] == '\n') {
      result += "\\n";
    } else if (text[0] == '\t') {
      result += "\\t";
    } else {
      absl::StrAppendFormat(&result, "\\x%02x", static_cast<unsigned char>(text[0]));
    }
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return result;
}

std::string Excerpt(absl::string_view text, size_t max_bytes) {
  // Reading four more bytes avoids splitting a character that straddles the limit.
  std::string result = Printable(text.substr(0, max_bytes + 4));
  if (result.size() <= max_bytes) return result;
  size_t end = max_bytes;
  while (end > 0 && IsContinuation(result[end])) --end;
  result.resize(end);
  return result + "...";
}

std::string Quote(absl::string_view text) {
  return absl::StrCat("\"", Excerpt(text, kMaxQuotedBytes), "\"");
}

std::string ShellWord(absl::string_view word) {
  const bool is_plain = !word.empty() && std::ranges::all_of(word, [](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains("%+,-./:=@_", c);
  });
  return is_plain ? std::string(word)
                  : absl::StrCat("'", absl::StrReplaceAll(word, {{"'", "'\\''"}}), "'");
}

size_t CountCharacters(absl::string_view text) {
  return text.size() - std::ranges::count_if(text, IsContinuation);
}

std::string PositionAfter(absl::string_view text) {
  return absl::StrCat("line ", std::ranges::count(text, '\n') + 1, ", column ",
                      CountCharacters(text.substr(text.rfind('\n') + 1)) + 1);
}

std::string Counted(int64_t count, absl::string_view noun) {
  return absl::StrCat(WithCommas(count), " ", noun, count == 1 ? "" : "s");
}

std::string WithCommas(int64_t number) {
  std::string digits = absl::StrCat(number);
  const size_t first_digit = number < 0 ? 1 : 0;
  for (size_t end = digits.size(); end > first_digit + 3; end -= 3) digits.insert(end - 3, ",");
  return digits;
}

std::string ShortDuration(absl::Duration duration) {
  const auto two_units = [](int64_t large, const char* large_unit, int64_t small,
                            const char* small_unit) {
    return small == 0 ? absl::StrCat(large, large_unit)
                      : absl::StrCat(large, large_unit, small, small_unit);
  };
  const int64_t seconds = std::max<int64_t>(absl::ToInt64Seconds(duration), 0);
  if (seconds < 60) return absl::StrCat(seconds, "s");
  if (seconds < 3600) return two_units(seconds / 60, "m", seconds % 60, "s");
  if (seconds < 86400) return two_units(seconds / 3600, "h", seconds / 60 % 60, "m");
  return two_units(seconds / 86400, "d", seconds / 3600 % 24, "h");
}

}  // namespace berth
