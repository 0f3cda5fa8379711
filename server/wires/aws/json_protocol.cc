#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"
#include "codec/json.h"
#include "server/rpc/errors.h"
#include "server/rpc/refusals.h"
#include "server/wires/aws/protocols.h"

namespace berth {
namespace {

constexpr char kJsonContentType[] = "application/x-amz-json-1.1";

absl::Status UnknownTarget(const AwsRegistry& registry, absl::string_view target) {
  std::vector<std::string> prefixes;
  for (const AwsService& service : registry.services()) {
    const auto* protocol = std::get_if<JsonProtocol>(&service.protocol);
    if (protocol != nullptr) prefixes.push_back(Quote(protocol->target_prefix));
  }
  return EcsError(absl::StatusCode::kUnimplemented, "UnknownOperationException",
                  absl::StrCat("Berth does not serve ", Quote(target),
                               "; X-Amz-Target must start with ", absl::StrJoin(prefixes, " or ")));
}

// If Berth has a method of this name outside `service`, the error says how to reach it.
absl::Status UnknownOperation(const AwsRegistry& registry, const AwsService& service,
                              absl::string_view operation) {
  const auto refused = std::ranges::find(service.refused, operation, &RefusedOperation::name);
  if (refused != service.refused.end()) {
    return absl::UnimplementedError(
        absl::StrCat("Berth does not serve ", Quote(operation), ", which ", refused->reason));
  }
  if (registry.methods().FindMethod(operation) == nullptr) {
    return UnservedOperation(service, Quote(operation));
  }
  std::string message = absl::StrCat(Quote(operation), " is not an operation of ", service.name,
                                     "; call it over gRPC");
  for (const AwsService& other : registry.services()) {
    if (registry.Find(other, operation)) absl::StrAppend(&message, ", or as ", other.name, "'s");
  }
  return absl::UnimplementedError(message);
}

}  // namespace

// The SDKs retry 429 and 5xx. ECS throttles and refuses with 400, but Terraform reads a 400 from
// some describe calls as "deleted".
AwsError StandardAwsError(const absl::Status& status) {
  const std::string exception = EcsExceptionName(status);
  if (IsRefusal(status)) return {403, exception};
  if (absl::IsUnavailable(status)) return {503, exception};
  if (exception == "ThrottlingException") return {429, exception};
  return {exception == "ServerException" ? 500 : 400, exception};
}

absl::Status UnservedOperation(const AwsService& service, absl::string_view description) {
  return absl::UnimplementedError(absl::StrCat("Berth does not serve ", description, "; ",
                                               service.docs_page, " lists what it does"));
}

absl::StatusOr<MessagePtr> ReadPostedInput(const HttpRequest& request, const Method& method) {
  if (request.method != "POST") {
    return absl::InvalidArgumentError(
        absl::StrCat("an operation takes POST, not ", Quote(request.method)));
  }
  MessagePtr input(method.request_prototype->New());
  RETURN_IF_ERROR(FromAwsJson(request.body, *input));
  return input;
}

AwsCall ReadJsonCall(const AwsRegistry& registry, const AwsService& service,
                     const HttpRequest& request) {
  absl::string_view target = request.Header("X-Amz-Target");
  if (!absl::ConsumePrefix(&target, std::get<JsonProtocol>(service.protocol).target_prefix)) {
    return {nullptr, UnknownTarget(registry, target)};
  }
  const Method* method = registry.Find(service, target);
  if (method == nullptr) return {nullptr, UnknownOperation(registry, service, target)};
  return {method, ReadPostedInput(request, *method)};
}

HttpResponse JsonResponse(const AwsService& service, const absl::StatusOr<MessagePtr>& result) {
  if (result.ok()) {
    return {.content_type = kJsonContentType, .body = ToJson(**result, JsonDialect::kAws)};
  }
  const AwsError error = service.error_of(result.status());
  std::string body = absl::StrCat("{\"__type\":", JsonString(error.exception),
                                  ",\"message\":", JsonString(result.status().message()));
  if (std::vector<std::string> ids = ConflictingResources(result.status()); !ids.empty()) {
    for (std::string& id : ids) id = JsonString(id);
    absl::StrAppend(&body, ",\"resourceIds\":[", absl::StrJoin(ids, ","), "]");
  }
  return {.status = error.http_status,
          .content_type = kJsonContentType,
          .headers = {{"x-amzn-ErrorType", error.exception}},
          .body = std::move(body) + "}"};
}

}  // namespace berth
