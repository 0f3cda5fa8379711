#include "absl/strings/str_cat.h"
#include "base/check.h"
#include "base/http/request_parser.h"

namespace berth {
namespace {

constexpr HttpLimits kLimits = {.max_header_bytes = 8192, .max_body_bytes = 256};

// The requests that come before the end or a refusal.
std::string RequestsIn(absl::string_view input, size_t piece_bytes) {
  RequestParser parser(kLimits);
  std::string requests;
  for (size_t at = 0; at < input.size(); at += piece_bytes) {
    RequestParser::Progress progress = parser.Feed(input.substr(at, piece_bytes));
    for (; progress == RequestParser::Progress::kComplete; progress = parser.Feed({})) {
      const HttpRequest request = parser.TakeRequest();
      BERTH_CHECK(request.body.size() <= kLimits.max_body_bytes);
      absl::StrAppend(&requests, request.method, request.path, request.headers.size(),
                      request.body);
    }
    if (progress == RequestParser::Progress::kRefused) break;
  }
  return requests;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  const absl::string_view input(data, size);
  BERTH_CHECK(RequestsIn(input, size) == RequestsIn(input, 1 + size % 7));
  return 0;
}

}  // namespace berth
