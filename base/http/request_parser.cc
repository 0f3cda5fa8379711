#include "base/http/request_parser.h"

#include <utility>  // Boost 1.74 uses it without including it.

#include <boost/beast/http/basic_parser.hpp>
#include <limits>
#include <stdexcept>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/text.h"

namespace berth {

namespace http = boost::beast::http;

// Parses one request with Beast. RequestParser checks the limits itself, because Beast applies its
// header limit to each piece of input instead of to the whole header.
class RequestParser::Message final : public http::basic_parser<true> {
 public:
  Message() {
    header_limit(std::numeric_limits<uint32_t>::max());
    body_limit(std::numeric_limits<uint64_t>::max());
  }

  // Parses as much of `input` as it can, and removes that from its front.
  void Consume(absl::string_view& input) {
    while (!input.empty() && !is_done() && !error) {
      const bool in_header = !is_header_done();
      try {
        const size_t used = put(boost::asio::const_buffer(input.data(), input.size()), error);
        input.remove_prefix(used);
        if (in_header) header_bytes += used;
        // Beast throws this for a long header that is folded over several lines.
      } catch (const std::length_error&) {
        error = http::error::bad_obs_fold;
      }
    }
    if (error == http::error::need_more) error.clear();
  }

  HttpRequest request;
  boost::beast::error_code error;
  size_t header_bytes = 0;
  uint64_t announced_body_bytes = 0;
  bool expects_continue = false;

 private:
  using Text = boost::beast::string_view;
  using Error = boost::beast::error_code;

  void on_request_impl(http::verb, Text method, Text target, int version, Error&) override {
    const size_t mark = target.find('?');
    request.method = std::string(method);
    request.path = std::string(target.substr(0, mark));
    if (mark != Text::npos) request.query = std::string(target.substr(mark + 1));
    is_http_1_1_ = version == 11;
  }

  void on_field_impl(http::field, Text name, Text value, Error&) override {
    // A trailer is not a header, and must not pass for one.
    if (!is_header_done()) request.headers.emplace_back(std::string(name), std::string(value));
  }

  void on_header_impl(Error&) override {
    announced_body_bytes = content_length().value_or(0);
    expects_continue =
        is_http_1_1_ && absl::EqualsIgnoreCase(request.Header("Expect"), "100-continue");
  }

  void on_chunk_header_impl(uint64_t size, Text, Error&) override {
    announced_body_bytes += size;  // Beast has checked that the sum does not wrap.
  }

  size_t on_body_impl(Text body, Error&) override {
    request.body.append(body.data(), body.size());
    return body.size();
  }

  size_t on_chunk_body_impl(uint64_t, Text body, Error& result) override {
    return on_body_impl(body, result);
  }

  void on_response_impl(int, Text, int, Error&) override {}
  void on_body_init_impl(const boost::optional<uint64_t>&, Error&) override {}
  void on_finish_impl(Error&) override {}

  bool is_http_1_1_ = false;
};

absl::string_view HttpRequest::Header(absl::string_view name) const {
  for (const auto& [key, value] : headers) {
    if (absl::EqualsIgnoreCase(key, name)) return value;
  }
  return {};
}

RequestParser::RequestParser(const HttpLimits& limits)
    : limits_(limits), message_(std::make_unique<Message>()) {}

RequestParser::~RequestParser() = default;

RequestParser::Progress RequestParser::Feed(absl::string_view bytes) {
  unparsed_.append(bytes.data(), bytes.size());
  // Some clients end a body with a line break that they do not count.
  if (!message_->got_some()) unparsed_.erase(0, unparsed_.find_first_not_of("\r\n"));
  absl::string_view rest = unparsed_;
  message_->Consume(rest);
  unparsed_.erase(0, unparsed_.size() - rest.size());
  return CheckProgress();
}

RequestParser::Progress RequestParser::CheckProgress() {
  Message& message = *message_;
  const size_t unfinished_line_bytes = message.is_done() || message.error ? 0 : unparsed_.size();
  const size_t header_bytes = message.is_header_done()
                                  ? std::max(message.header_bytes, unfinished_line_bytes)
                                  : message.header_bytes + unfinished_line_bytes;
  if (header_bytes > limits_.max_header_bytes) {
    return Refuse(431, absl::StrCat("a request's headers are limited to ",
                                    Counted(limits_.max_header_bytes, "byte")));
  }
  if (message.announced_body_bytes > limits_.max_body_bytes ||
      message.error == http::error::body_limit) {
    return Refuse(413, absl::StrCat("a request's body is limited to ",
                                    Counted(limits_.max_body_bytes, "byte")));
  }
  if (message.error) {
    return Refuse(400, absl::StrCat("this port takes plain HTTP/1.1, and the request is not that: ",
                                    message.error.message()));
  }
  if (!message.is_header_done()) return Progress::kNeedsMore;
  const absl::string_view coding = message.request.Header("Transfer-Encoding");
  if (!coding.empty() && !absl::EqualsIgnoreCase(coding, "chunked")) {
    return Refuse(400, absl::StrCat("Transfer-Encoding ", Quote(coding),
                                    " is not supported; use chunked or a Content-Length"));
  }
  if (message.is_done()) return Progress::kComplete;
  return std::exchange(message.expects_continue, false) ? Progress::kAwaitsContinue
                                                        : Progress::kNeedsMore;
}

RequestParser::Progress RequestParser::Refuse(int status, absl::string_view message) {
  refusal_ = {.status = status, .body = absl::StrCat(message, "\n")};
  return Progress::kRefused;
}

bool RequestParser::HasBegun() const { return message_->got_some(); }

bool RequestParser::KeepsAlive() const { return message_->keep_alive(); }

HttpRequest RequestParser::TakeRequest() {
  return std::move(std::exchange(message_, std::make_unique<Message>())->request);
}

}  // namespace berth
