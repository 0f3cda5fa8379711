#include "server/rpc/errors.h"
#include "server/wires/aws/services.h"

namespace berth {
namespace {

AwsError SsmError(const absl::Status& status) {
  const std::string standard = EcsExceptionName(status);
  if (absl::IsAlreadyExists(status)) return {400, "ParameterAlreadyExists"};
  if (standard == "ClientException" && absl::IsNotFound(status)) return {400, "ParameterNotFound"};
  if (standard == "ClientException" || standard == "InvalidParameterException")
    return {400, "ValidationException"};
  return StandardAwsError(status);
}

}  // namespace

AwsService SsmService() {
  return {.name = "SSM",
          .signing_name = "ssm",
          .protocol = JsonProtocol{"AmazonSSM."},
          .error_of = SsmError,
          .docs_page = "docs/reference/other-aws-services.md"};
}

}  // namespace berth
