#include "base/http/response_head.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"

namespace berth {
namespace {

// A client goes by the number, so the phrase may be empty.
absl::string_view ReasonPhrase(int status) {
  constexpr std::pair<int, absl::string_view> kPhrases[] = {
      {200, "OK"},
      {400, "Bad Request"},
      {401, "Unauthorized"},
      {403, "Forbidden"},
      {404, "Not Found"},
      {405, "Method Not Allowed"},
      {408, "Request Timeout"},
      {413, "Content Too Large"},
      {429, "Too Many Requests"},
      {431, "Request Header Fields Too Large"},
      {500, "Internal Server Error"},
      {503, "Service Unavailable"},
  };
  for (const auto& [code, phrase] : kPhrases) {
    if (code == status) return phrase;
  }
  return "";
}

// Formatted once a second, since that costs as much as the rest of the head.
const std::string& DateOf(absl::Time now) {
  thread_local int64_t second = -1;
  thread_local std::string date;
  if (std::exchange(second, absl::ToUnixSeconds(now)) != absl::ToUnixSeconds(now)) {
    date = absl::FormatTime("%a, %d %b %Y %H:%M:%S GMT", now, absl::UTCTimeZone());
  }
  return date;
}

}  // namespace

std::string ResponseHead(const HttpResponse& response, bool keep_alive, absl::Time now) {
  std::string head = absl::StrCat(
      "HTTP/1.1 ", response.status, " ", ReasonPhrase(response.status), "\r\nDate: ", DateOf(now),
      "\r\nContent-Type: ", response.content_type, "\r\nContent-Length: ", response.body.size(),
      "\r\nX-Content-Type-Options: nosniff\r\nConnection: ", keep_alive ? "keep-alive" : "close");
  for (const auto& [name, value] : response.headers) {
    // A line break in a value would start a header of its own.
    absl::StrAppend(&head, "\r\n", name, ": ",
                    absl::StrReplaceAll(value, {{"\r", " "}, {"\n", " "}}));
  }
  head += "\r\n\r\n";
  return head;
}

}  // namespace berth
