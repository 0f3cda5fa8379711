#include "cli/output/output_formatter.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/text.h"

namespace berth::cli {
namespace {

constexpr size_t kMaxSequenceBytes = 64;
constexpr absl::string_view kIntroducer = "\x1b[";
constexpr absl::string_view kPlainColour = "\x1b[0m";

// Returns the position of a control sequence's final byte, or the size of `bytes` if that byte has
// not arrived. `bytes` must start with the introducer.
size_t EndOfParameters(absl::string_view bytes) {
  return std::min(bytes.find_first_not_of("0123456789;:", kIntroducer.size()), bytes.size());
}

// Whether `bytes` end in the middle of their first character or control sequence.
bool IsUnfinished(absl::string_view bytes) {
  if (bytes.size() >= kMaxSequenceBytes) return false;
  if (absl::StartsWith(bytes, kIntroducer)) return EndOfParameters(bytes) == bytes.size();
  const auto lead = static_cast<unsigned char>(bytes[0]);
  const size_t needed = lead >= 0xF0 ? 4 : lead >= 0xE0 ? 3 : lead >= 0xC0 || lead == 0x1B ? 2 : 1;
  return bytes.size() < needed;
}

// If `bytes` start with a sequence that sets a colour or erases the rest of the line, returns it.
absl::string_view SafeSequence(absl::string_view bytes) {
  if (!absl::StartsWith(bytes, kIntroducer)) return "";
  bytes = bytes.substr(0, kMaxSequenceBytes);
  const absl::string_view sequence = bytes.substr(0, EndOfParameters(bytes) + 1);
  return sequence.back() == 'm' || sequence == "\x1b[K" || sequence == "\x1b[0K" ? sequence : "";
}

}  // namespace

OutputFormatter::OutputFormatter(bool for_terminal, absl::string_view label)
    : for_terminal_(for_terminal),
      prefix_(label.empty() ? "" : absl::StrCat("[", Printable(label), "] ")) {}

std::string OutputFormatter::Add(absl::string_view bytes) {
  if (!prefix_.empty()) return Labelled(bytes);
  if (!for_terminal_) return std::string(bytes);
  const std::string all = absl::StrCat(pending_, bytes);
  absl::string_view rest = all;
  std::string text = Sanitize(rest, /*more_may_come=*/true);
  pending_ = std::string(rest);
  return text;
}

std::string OutputFormatter::Finish() {
  if (!prefix_.empty()) return pending_.empty() ? "" : TakeLine();
  const std::string pending = std::exchange(pending_, "");
  absl::string_view rest = pending;
  const std::string text = Sanitize(rest, /*more_may_come=*/false);
  return absl::StrCat(text, EndColour());
}

std::string OutputFormatter::Labelled(absl::string_view bytes) {
  std::string text;
  for (const char byte : bytes) {
    if (byte == '\r' || byte == '\n') {
      const bool is_blank_line = byte == '\n' && !after_return_;
      after_return_ = byte == '\r' && (after_return_ || !pending_.empty());
      if (!pending_.empty() || is_blank_line) text += TakeLine();
      continue;
    }
    if (pending_.size() == kMaxLineBytes) text += TakeLine();
    pending_ += byte;
  }
  return text;
}

std::string OutputFormatter::TakeLine() {
  const std::string line = std::exchange(pending_, "") + "\n";
  absl::string_view rest = line;
  return prefix_ + (for_terminal_ ? Sanitize(rest, /*more_may_come=*/false) : line);
}

std::string OutputFormatter::Sanitize(absl::string_view& bytes, bool more_may_come) {
  std::string text;
  while (!bytes.empty() && !(more_may_come && IsUnfinished(bytes))) {
    size_t length = PrintableLength(bytes);
    if (const absl::string_view sequence = SafeSequence(bytes); !sequence.empty()) {
      if (sequence.back() == 'm') coloured_ = sequence != kPlainColour;
      length = sequence.size();
    } else if (absl::StrContains(prefix_.empty() ? "\n\t\r\b" : "\n\t", bytes[0])) {
      if (bytes[0] == '\n') absl::StrAppend(&text, EndColour());
      length = 1;
    }
    if (length > 0) {
      text.append(bytes.data(), length);
    } else {
      text += Printable(bytes.substr(0, 1));
    }
    bytes.remove_prefix(std::max<size_t>(length, 1));
  }
  return text;
}

absl::string_view OutputFormatter::EndColour() {
  return std::exchange(coloured_, false) ? kPlainColour : "";
}

bool IsTerminal(bool is_stderr) { return isatty(is_stderr ? STDERR_FILENO : STDOUT_FILENO) == 1; }

}  // namespace berth::cli
