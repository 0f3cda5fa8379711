#include <algorithm>
#include <charconv>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"
#include "berth/v1/batch_tags.pb.h"
#include "berth/v1/common.pb.h"
#include "berth/v1/options.pb.h"
#include "codec/json.h"
#include "server/rpc/errors.h"
#include "server/rpc/refusals.h"
#include "server/wires/aws/wire_call.h"

namespace berth {
namespace {

constexpr char kBatchContentType[] = "application/json";

// Batch's model has two exceptions. The others are its gateway's.
std::pair<int, std::string> ExceptionOf(const absl::Status& status) {
  const std::string in_ecs = EcsExceptionName(status);
  if (IsRefusal(status)) return {403, in_ecs};
  if (in_ecs == "ThrottlingException") return {429, "TooManyRequestsException"};
  if (in_ecs != "ServerException" || absl::IsAlreadyExists(status)) return {400, "ClientException"};
  return {absl::IsUnavailable(status) ? 503 : 500, "ServerException"};
}

HttpResponse Answer(const absl::StatusOr<MessagePtr>& outcome) {
  if (outcome.ok())
    return {.content_type = kBatchContentType, .body = ToJson(**outcome, JsonDialect::kAws)};
  const auto [status, exception] = ExceptionOf(outcome.status());
  return {.status = status,
          .content_type = kBatchContentType,
          .headers = {{"x-amzn-ErrorType", exception}},
          .body = absl::StrCat("{\"message\":", JsonString(outcome.status().message()), "}")};
}

HttpResponse AnswerWithTags(const absl::StatusOr<MessagePtr>& outcome) {
  if (!outcome.ok()) return Answer(outcome);
  auto body = std::make_unique<v1::BatchTags>();
  for (const v1::Tag& tag : static_cast<const v1::ListTagsForResourceResponse&>(**outcome).tags()) {
    (*body->mutable_tags())[tag.key()] = tag.value();
  }
  return Answer(MessagePtr(std::move(body)));
}

absl::StatusOr<std::string> PercentDecoded(absl::string_view field, absl::string_view text) {
  std::string decoded;
  for (size_t at = 0; at < text.size(); ++at) {
    auto byte = static_cast<unsigned char>(text[at]);
    if (byte == '%') {
      const absl::string_view digits = text.substr(at + 1, 2);
      if (std::from_chars(digits.begin(), digits.end(), byte, 16).ptr - digits.begin() != 2) {
        return InvalidParameter(field, Quote(text), " has a \"%\" without two hexadecimal digits; ",
                                "write it as %25");
      }
      at += 2;
    }
    decoded += static_cast<char>(byte);
  }
  return decoded;
}

absl::Status ReadRest(const HttpRequest&, v1::ListTagsForResourceRequest&) {
  return absl::OkStatus();
}

absl::Status ReadRest(const HttpRequest& request, v1::TagResourceRequest& input) {
  v1::BatchTags body;
  RETURN_IF_ERROR(FromAwsJson(request.body, body));
  // A map's own order differs from run to run.
  for (const auto& [key, value] :
       absl::btree_map<std::string, std::string>(body.tags().begin(), body.tags().end())) {
    v1::Tag& tag = *input.add_tags();
    tag.set_key(key);
    tag.set_value(value);
  }
  return absl::OkStatus();
}

absl::Status ReadRest(const HttpRequest& request, v1::UntagResourceRequest& input) {
  for (absl::string_view pair : absl::StrSplit(request.query, '&')) {
    if (!absl::ConsumePrefix(&pair, "tagKeys=")) continue;
    ASSIGN_OR_RETURN(*input.add_tag_keys(),
                     PercentDecoded("tagKeys", absl::StrReplaceAll(pair, {{"+", " "}})));
  }
  return absl::OkStatus();
}

template <typename Request>
absl::StatusOr<MessagePtr> ReadTagInput(const HttpRequest& request, absl::string_view arn) {
  auto input = std::make_unique<Request>();
  ASSIGN_OR_RETURN(*input->mutable_resource_arn(), PercentDecoded("resourceArn", arn));
  RETURN_IF_ERROR(ReadRest(request, *input));
  return MessagePtr(std::move(input));
}

WireCall ReadTagCall(const MethodTable& methods, const HttpRequest& request,
                     absl::string_view arn) {
  if (request.method == "GET") {
    return {methods.FindMethod("ListTagsForResource"),
            ReadTagInput<v1::ListTagsForResourceRequest>(request, arn), AnswerWithTags};
  }
  if (request.method == "POST") {
    return {methods.FindMethod("TagResource"), ReadTagInput<v1::TagResourceRequest>(request, arn),
            Answer};
  }
  if (request.method == "DELETE") {
    return {methods.FindMethod("UntagResource"),
            ReadTagInput<v1::UntagResourceRequest>(request, arn), Answer};
  }
  return {nullptr,
          absl::InvalidArgumentError(
              absl::StrCat("tags take GET, POST or DELETE, not ", Quote(request.method))),
          Answer};
}

const Method* FindOperation(const MethodTable& methods, absl::string_view lower_case_name) {
  for (const Method& method : methods.methods()) {
    const std::string& name = method.descriptor->name();
    if (name.size() == lower_case_name.size() && IsBatchOperation(method) &&
        absl::AsciiStrToLower(name) == lower_case_name)
      return &method;
  }
  return nullptr;
}

}  // namespace

bool IsBatchOperation(const Method& method) {
  return method.descriptor->options().GetExtension(v1::batch);
}

WireCall ReadBatchCall(const MethodTable& methods, const HttpRequest& request) {
  absl::string_view operation = absl::StripPrefix(request.path, kBatchPrefix);
  if (absl::ConsumePrefix(&operation, "tags/")) return ReadTagCall(methods, request, operation);
  const Method* method = FindOperation(methods, operation);
  if (method != nullptr) return {method, ReadPostedInput(request, *method), Answer};
  return {nullptr,
          absl::UnimplementedError(
              absl::StrCat("Berth does not serve the Batch operation ", Quote(operation),
                           "; docs/reference/batch-compatibility.md lists what it does")),
          Answer};
}

}  // namespace berth
