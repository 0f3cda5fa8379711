#include "codec/document.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <system_error>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"
#include "base/text_file.h"
#include "codec/bind.h"
#include "codec/definition_forms.h"
#include "codec/tree.h"

namespace berth {
namespace {

absl::Status ReadError(int error) {
  return {error == ENOENT ? absl::StatusCode::kNotFound : absl::StatusCode::kInvalidArgument,
          absl::StrCat("cannot be read: ", std::generic_category().message(error))};
}

// Stops one byte past the limit, so that an endless stream is refused as quickly as a large file.
absl::StatusOr<std::string> ReadBytes(const std::string& path) {
  std::FILE* const file = path == "-" ? stdin : std::fopen(path.c_str(), "rbe");
  if (file == nullptr) return ReadError(errno);
  std::string bytes(kMaxDocumentBytes + 1, '\0');
  bytes.resize(std::fread(bytes.data(), 1, bytes.size(), file));
  const int error = std::ferror(file) != 0 ? errno : 0;
  if (file != stdin) std::fclose(file);
  if (error != 0) return ReadError(error);
  return bytes;
}

absl::Status InFile(const std::string& path, const absl::Status& status) {
  if (status.ok()) return status;
  return {status.code(),
          absl::StrCat(path == "-" ? "standard input" : Printable(path), ": ", status.message())};
}

// Faulty JSON is never tried as YAML, which would accept some of it with another meaning.
bool LooksLikeJson(absl::string_view text) {
  text = absl::StripLeadingAsciiWhitespace(text);
  if (absl::ConsumePrefix(&text, "{")) {
    text = absl::StripLeadingAsciiWhitespace(text);
    return text.empty() || text[0] == '"' || text[0] == '/';
  }
  return absl::StartsWith(text, "//") || absl::StartsWith(text, "/*");
}

// Adds a hint about characters that come with text pasted from a web page or a chat, which a
// parser's message does not reveal.
absl::Status WithPasteHint(const absl::Status& error, absl::string_view text) {
  constexpr std::pair<absl::string_view, absl::string_view> kSuspects[] = {
      {"```", "a Markdown fence"}, {"\u00A0", "a no-break space"}, {"\u201C", "a curly quote"}};
  for (const auto& [suspect, name] : kSuspects) {
    const size_t at = text.find(suspect);
    if (at == text.npos) continue;
    const auto line = 1 + std::count(text.begin(), text.begin() + at, '\n');
    return {error.code(),
            absl::StrCat(error.message(), "; line ", line, " has ", name, ", which may be why")};
  }
  return error;
}

absl::StatusOr<Node> ParseTree(absl::string_view bytes) {
  if (bytes.size() > kMaxDocumentBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat("a file is limited to ", Counted(kMaxDocumentBytes, "byte")));
  }
  ASSIGN_OR_RETURN(const std::string text, DecodeText(bytes));
  absl::StatusOr<Node> tree =
      LooksLikeJson(text) ? ParseJson(text, JsonComments::kSkipped) : ParseYaml(text);
  if (!tree.ok()) return WithPasteHint(tree.status(), text);
  return tree;
}

}  // namespace

absl::Status ParseDocument(absl::string_view bytes, google::protobuf::Message& message) {
  ASSIGN_OR_RETURN(const Node tree, ParseTree(bytes));
  // A config file may hold nothing but comments.
  if (tree.kind == Node::Kind::kNull) return absl::OkStatus();
  return Bind(tree, DocumentSource::kFile, message);
}

absl::Status ReadDocument(const std::string& path, google::protobuf::Message& message) {
  const absl::StatusOr<std::string> bytes = ReadBytes(path);
  return InFile(path, bytes.ok() ? ParseDocument(*bytes, message) : bytes.status());
}

absl::StatusOr<v1::RegisterTaskDefinitionRequest> ParseDefinition(absl::string_view bytes) {
  ASSIGN_OR_RETURN(Node tree, ParseTree(bytes));
  ASSIGN_OR_RETURN(tree, ToRegistrationForm(std::move(tree)));
  v1::RegisterTaskDefinitionRequest request;
  RETURN_IF_ERROR(Bind(tree, DocumentSource::kFile, request));
  return request;
}

absl::StatusOr<v1::RegisterTaskDefinitionRequest> ReadDefinition(const std::string& path) {
  const absl::StatusOr<std::string> bytes = ReadBytes(path);
  if (!bytes.ok()) return InFile(path, bytes.status());
  absl::StatusOr<v1::RegisterTaskDefinitionRequest> request = ParseDefinition(*bytes);
  if (!request.ok()) return InFile(path, request.status());
  return request;
}

}  // namespace berth
