#include "server/rpc/errors.h"
#include "server/rpc/refusals.h"
#include "server/wires/aws/services.h"

namespace berth {
namespace {

AwsError Ec2Error(const absl::Status& status) {
  const std::string standard = EcsExceptionName(status);
  if (absl::IsUnauthenticated(status)) return {401, "AuthFailure"};
  if (IsRefusal(status)) return {403, "UnauthorizedOperation"};
  if (absl::IsUnimplemented(status)) return {400, "InvalidAction"};
  if (absl::IsUnavailable(status)) return {503, "Unavailable"};
  if (standard == "ThrottlingException") return {503, "RequestLimitExceeded"};
  if (standard == "ServerException") return {500, "InternalError"};
  if (standard == "DryRunOperation") return {412, standard};
  return {400, standard.ends_with("Exception") ? "InvalidParameterValue" : standard};
}

}  // namespace

AwsService Ec2Service() {
  return {.name = "EC2",
          .signing_name = "ec2",
          .protocol = Ec2Protocol{"2016-11-15"},
          .error_of = Ec2Error,
          .docs_page = "docs/reference/other-aws-services.md"};
}

}  // namespace berth
