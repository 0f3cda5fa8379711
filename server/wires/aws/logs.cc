#include "server/rpc/errors.h"
#include "server/wires/aws/services.h"

namespace berth {
namespace {

AwsError LogsError(const absl::Status& status) {
  if (absl::IsNotFound(status)) return {400, "ResourceNotFoundException"};
  if (absl::IsAlreadyExists(status)) return {400, "ResourceAlreadyExistsException"};
  if (absl::IsUnavailable(status)) return {503, "ServiceUnavailableException"};
  return StandardAwsError(status);
}

}  // namespace

AwsService LogsService() {
  constexpr absl::string_view kWrites =
      "writes to the log store; only containers' output goes there, so print the lines";
  constexpr absl::string_view kQueries =
      "is Logs Insights; use FilterLogEvents, or `berth logs --grep`";
  return {.name = "CloudWatch Logs",
          .signing_name = "logs",
          .protocol = JsonProtocol{"Logs_20140328."},
          .error_of = LogsError,
          .docs_page = "docs/reference/other-aws-services.md",
          .refused = {
              {"CreateLogStream", kWrites}, {"PutLogEvents", kWrites}, {"StartQuery", kQueries}}};
}

}  // namespace berth
