#include "server/wires/aws/services.h"

namespace berth {
namespace {

AwsError SecretsManagerError(const absl::Status& status) {
  if (absl::IsNotFound(status)) return {400, "ResourceNotFoundException"};
  if (absl::IsAlreadyExists(status)) return {400, "ResourceExistsException"};
  if (absl::IsFailedPrecondition(status)) return {400, "InvalidRequestException"};
  return StandardAwsError(status);
}

}  // namespace

AwsService SecretsManagerService() {
  return {.name = "Secrets Manager",
          .signing_name = "secretsmanager",
          .protocol = JsonProtocol{"secretsmanager."},
          .error_of = SecretsManagerError,
          .docs_page = "docs/reference/other-aws-services.md"};
}

}  // namespace berth
