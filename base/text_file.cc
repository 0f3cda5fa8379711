#include "base/text_file.h"

#include <iconv.h>

#include <cstdint>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "base/files.h"
#include "base/status.h"
#include "base/text.h"

namespace berth {
namespace {

// iconv takes the byte order from the mark.
absl::StatusOr<std::string> FromUtf16(std::string bytes) {
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<intptr_t>(converter) == -1) {
    return absl::InvalidArgumentError("this system cannot read UTF-16; save the file as UTF-8");
  }
  std::string text(2 * bytes.size(), '\0');
  char* in = bytes.data();
  char* out = text.data();
  size_t unread = bytes.size();
  size_t room = text.size();
  iconv(converter, &in, &unread, &out, &room);
  iconv_close(converter);
  text.resize(text.size() - room);
  if (unread == 0) return text;
  return absl::InvalidArgumentError(
      absl::StrCat(PositionAfter(text),
                   ": the file starts as UTF-16 but is damaged here; save it again as UTF-8"));
}

}  // namespace

absl::StatusOr<std::string> DecodeText(absl::string_view bytes) {
  std::string converted;
  if (absl::StartsWith(bytes, "\xFF\xFE") || absl::StartsWith(bytes, "\xFE\xFF")) {
    ASSIGN_OR_RETURN(converted, FromUtf16(std::string(bytes)));
    bytes = converted;
  }
  // Tools that add a mark do not always look for one first.
  while (absl::ConsumePrefix(&bytes, "\xEF\xBB\xBF")) {
  }
  if (absl::StrContains(bytes.substr(0, 2), '\0')) {
    return absl::InvalidArgumentError(
        "the file is binary, UTF-32, or UTF-16 without a byte-order mark; save it as UTF-8");
  }
  return std::string(bytes);
}

absl::StatusOr<std::string> ReadTextFile(const std::filesystem::path& path) {
  ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path));
  absl::StatusOr<std::string> text = DecodeText(bytes);
  if (text.ok()) return text;
  return absl::InvalidArgumentError(
      absl::StrCat(Printable(path.string()), ": ", text.status().message()));
}

absl::StatusOr<std::string> ReadCredentialsFile(const std::filesystem::path& path) {
  ASSIGN_OR_RETURN(const std::string text, ReadTextFile(path));
  return absl::StrReplaceAll(text, {{"\r\n", "\n"}, {"\r", "\n"}, {"\u00a0", " "}});
}

}  // namespace berth
