#pragma once

#include <cstdint>
#include <string>

#include "absl/strings/string_view.h"
#include "absl/time/time.h"

// These functions format text for people. Anything that came from a user or another program passes
// through here on its way into a message, a log or a terminal.
namespace berth {

// Returns the length in bytes of the first character of `text`, or 0 if that is not printable.
// `text` must not be empty.
size_t PrintableLength(absl::string_view text);

// Returns `text` with control characters and bytes that are not UTF-8 written as escapes.
std::string Printable(absl::string_view text);

// Returns Printable(text), cut to `max_bytes` between characters, with "..." if it was cut.
std::string Excerpt(absl::string_view text, size_t max_bytes);

// Returns a short excerpt in double quotes, to name a value in a message.
std::string Quote(absl::string_view text);

// Returns `word` as a shell needs it typed, which is in single quotes unless it is plain.
std::string ShellWord(absl::string_view word);

// The number of characters in `text`, which is UTF-8.
size_t CountCharacters(absl::string_view text);

// Returns "line L, column C" for the character that follows `text`.
std::string PositionAfter(absl::string_view text);

// Formats a count with its noun: "1 task", "2 tasks", "1,000 tasks".
std::string Counted(int64_t count, absl::string_view noun);

// Formats a number as "12,345".
std::string WithCommas(int64_t number);

// Formats a duration in its two largest units: "3s", "2m10s", "5h", "3d4h".
std::string ShortDuration(absl::Duration duration);

}  // namespace berth
