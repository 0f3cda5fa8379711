#include "base/http/response_head.h"

#include <utility>  // Boost 1.74 uses it without including it.

#include <boost/beast/core/buffers_to_string.hpp>
#include <boost/beast/http/fields.hpp>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"

namespace berth {
namespace {

// Beast throws on a header of 64 KiB, so a longer value is cut to this.
constexpr size_t kMaxHeaderValueBytes = size_t{32} * 1024;

// The date is formatted once a second, because that costs as much as the rest of the head.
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
  using boost::beast::http::field;
  using Fields = boost::beast::http::fields;
  Fields fields;
  fields.insert(field::date, DateOf(now));
  fields.insert(field::content_type, response.content_type);
  fields.insert(field::content_length, absl::StrCat(response.body.size()));
  fields.insert("X-Content-Type-Options", "nosniff");
  fields.insert(field::connection, keep_alive ? "keep-alive" : "close");
  for (const auto& [name, value] : response.headers) {
    // Beast would pass on a line break in a value, which would start a header of its own.
    fields.insert(name, absl::StrReplaceAll(value.substr(0, kMaxHeaderValueBytes),
                                            {{"\r", " "}, {"\n", " "}}));
  }
  return boost::beast::buffers_to_string(
      Fields::writer(fields, /*version=*/11, response.status).get());
}

}  // namespace berth
