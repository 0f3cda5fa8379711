#include <nlohmann/json.hpp>
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "codec/tree.h"

namespace berth {
namespace {

using Json = nlohmann::json;

constexpr size_t kMaxProblemBytes = 200;

// Returns the library's message without its error number, its position and the token that it
// quotes.
std::string Problem(absl::string_view message) {
  if (absl::StrContains(message, "ill-formed UTF-8")) return "this is not UTF-8; save it as UTF-8";
  if (const size_t dash = message.find(" - "); dash != message.npos) {
    message.remove_prefix(dash + 3);
  } else if (const size_t bracket = message.find("] "); bracket != message.npos) {
    message.remove_prefix(bracket + 2);
  }
  return Excerpt(message.substr(0, message.find("; last read")), kMaxProblemBytes);
}

bool ClosesAfterComma(absl::string_view text, size_t offset) {
  return offset < text.size() && (text[offset] == '}' || text[offset] == ']') &&
         absl::EndsWith(absl::StripTrailingAsciiWhitespace(text.substr(0, offset)), ",");
}

// Receives the library's parsing events, and builds a tree from them.
class SaxHandler {
 public:
  explicit SaxHandler(absl::string_view text) : text_(text) {}

  bool null() { return Keep(builder_.Add(Node::Kind::kNull)); }
  bool boolean(bool value) { return Scalar(value ? "true" : "false"); }
  bool number_integer(int64_t value) { return Scalar(absl::StrCat(value)); }
  bool number_unsigned(uint64_t value) { return Scalar(absl::StrCat(value)); }
  bool number_float(double /*value*/, const std::string& text) { return Scalar(text); }
  bool string(std::string& text) {
    return Keep(builder_.Add(Node::Kind::kScalar, text, /*quoted=*/true));
  }
  bool binary(Json::binary_t& /*only in binary formats*/) { return false; }
  bool start_object(size_t /*size*/) { return Keep(builder_.Add(Node::Kind::kObject)); }
  bool end_object() { return Keep(builder_.Close()); }
  bool start_array(size_t /*size*/) { return Keep(builder_.Add(Node::Kind::kList)); }
  bool end_array() { return Keep(builder_.Close()); }

  bool key(std::string& key) {
    builder_.Key(key);
    return true;
  }

  bool parse_error(size_t bytes_read, const std::string& /*token*/, const Json::exception& error) {
    const size_t offset = bytes_read - 1;
    const std::string problem = ClosesAfterComma(text_, offset)
                                    ? "remove the comma before this bracket"
                                    : Problem(error.what());
    return Keep(SyntaxError(text_, offset, "invalid JSON: " + problem));
  }

  absl::StatusOr<Node> Finish() && {
    if (!status_.ok()) return status_;
    return std::move(builder_).Finish();
  }

 private:
  bool Scalar(std::string text) { return Keep(builder_.Add(Node::Kind::kScalar, std::move(text))); }

  bool Keep(absl::Status status) {
    status_ = std::move(status);
    return status_.ok();
  }

  absl::string_view text_;
  TreeBuilder builder_;
  absl::Status status_;
};

}  // namespace

absl::StatusOr<Node> ParseJson(absl::string_view text, JsonComments comments) {
  // The library would treat a NUL as the end of the input, and ignore the rest.
  if (const size_t nul = text.find('\0'); nul != text.npos) {
    return SyntaxError(text, nul, "invalid JSON: a NUL byte");
  }
  SaxHandler events(text);
  Json::sax_parse(text.begin(), text.end(), &events, Json::input_format_t::json, /*strict=*/true,
                  /*ignore_comments=*/comments == JsonComments::kSkipped);
  return std::move(events).Finish();
}

}  // namespace berth
