#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/text.h"
#include "codec/json.h"
#include "server/rpc/errors.h"
#include "server/rpc/refusals.h"
#include "server/wires/aws/wire_call.h"

namespace berth {
namespace {

constexpr absl::string_view kTargetPrefix = "AmazonEC2ContainerServiceV20141113.";
constexpr char kEcsContentType[] = "application/x-amz-json-1.1";

// The SDKs retry 429 and 5xx. ECS throttles and refuses with 400, but Terraform reads a 400 from
// some describe calls as "deleted".
int HttpStatusOf(const absl::Status& status, absl::string_view exception) {
  if (IsRefusal(status)) return 403;
  if (absl::IsUnavailable(status)) return 503;
  if (exception == "ThrottlingException") return 429;
  return exception == "ServerException" ? 500 : 400;
}

HttpResponse ErrorResponse(const absl::Status& status) {
  const std::string exception = EcsExceptionName(status);
  std::string body = absl::StrCat("{\"__type\":", JsonString(exception),
                                  ",\"message\":", JsonString(status.message()));
  if (std::vector<std::string> ids = ConflictingResources(status); !ids.empty()) {
    for (std::string& id : ids) id = JsonString(id);
    absl::StrAppend(&body, ",\"resourceIds\":[", absl::StrJoin(ids, ","), "]");
  }
  return {.status = HttpStatusOf(status, exception),
          .content_type = kEcsContentType,
          .headers = {{"x-amzn-ErrorType", exception}},
          .body = std::move(body) + "}"};
}

HttpResponse ResponseTo(const absl::StatusOr<MessagePtr>& result) {
  if (!result.ok()) return ErrorResponse(result.status());
  return {.content_type = kEcsContentType, .body = ToJson(**result, JsonDialect::kAws)};
}

absl::StatusOr<const Method*> MethodFor(const MethodTable& methods, absl::string_view target) {
  if (!absl::ConsumePrefix(&target, kTargetPrefix)) {
    return EcsError(absl::StatusCode::kUnimplemented, "UnknownOperationException",
                    absl::StrCat("Berth does not serve ", Quote(target),
                                 "; X-Amz-Target must start with ", Quote(kTargetPrefix)));
  }
  if (target == "ExecuteCommand") {
    return absl::UnimplementedError(
        "Berth does not serve \"ExecuteCommand\", which needs AWS Systems Manager; use `berth exec "
        "TASK`");
  }
  const Method* method = methods.FindMethod(target);
  if (method == nullptr) {
    return absl::UnimplementedError(
        absl::StrCat("Berth does not serve ", Quote(target),
                     "; docs/reference/ecs-compatibility.md lists what it does"));
  }
  if (!method->on_aws_wire || IsBatchOperation(*method)) {
    return absl::UnimplementedError(
        absl::StrCat(Quote(target), " is not an operation of ECS; call it over gRPC",
                     IsBatchOperation(*method) ? ", or as Batch's" : ""));
  }
  return method;
}

}  // namespace

WireCall ReadEcsCall(const MethodTable& methods, const HttpRequest& request) {
  const absl::StatusOr<const Method*> method = MethodFor(methods, request.Header("X-Amz-Target"));
  if (!method.ok()) return {nullptr, method.status(), ResponseTo};
  return {*method, ReadPostedInput(request, **method), ResponseTo};
}

}  // namespace berth
