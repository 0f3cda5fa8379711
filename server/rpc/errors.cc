#include "server/rpc/errors.h"

#include "absl/strings/cord.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

namespace berth {
namespace {

constexpr absl::string_view kExceptionPayload = "berth/ecs-exception";
constexpr absl::string_view kResourcesPayload = "berth/resource-ids";

}  // namespace

absl::Status EcsError(absl::StatusCode code, absl::string_view exception,
                      absl::string_view message) {
  absl::Status status(code, message);
  status.SetPayload(kExceptionPayload, absl::Cord(exception));
  return status;
}

absl::Status Conflict(absl::string_view message, const std::vector<std::string>& resource_ids) {
  absl::Status status = EcsError(absl::StatusCode::kAlreadyExists, "ConflictException", message);
  status.SetPayload(kResourcesPayload, absl::Cord(absl::StrJoin(resource_ids, " ")));
  return status;
}

std::string EcsExceptionName(const absl::Status& status) {
  if (const auto name = status.GetPayload(kExceptionPayload)) return std::string(*name);
  switch (status.code()) {
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kOutOfRange:
      return "InvalidParameterException";
    case absl::StatusCode::kNotFound:
    case absl::StatusCode::kFailedPrecondition:
      return "ClientException";
    case absl::StatusCode::kPermissionDenied:
    case absl::StatusCode::kUnauthenticated:
      return "AccessDeniedException";
    case absl::StatusCode::kUnimplemented:
      return "UnsupportedFeatureException";
    case absl::StatusCode::kResourceExhausted:
      return "ThrottlingException";
    default:
      return "ServerException";
  }
}

std::vector<std::string> ConflictingResources(const absl::Status& status) {
  const auto ids = status.GetPayload(kResourcesPayload);
  if (!ids) return {};
  return absl::StrSplit(std::string(*ids), ' ', absl::SkipEmpty());
}

}  // namespace berth
