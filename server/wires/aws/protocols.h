#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "base/http/http_server.h"
#include "server/wires/aws/aws_registry.h"

// How each of AWS's protocols reads a request and writes its response. These functions know no
// particular service, and any thread may call them.

namespace berth {

// A request, decoded into a call of a method.
struct AwsCall {
  const Method* method;              // Null if the service has no such operation.
  absl::StatusOr<MessagePtr> input;  // An error if the wire itself refuses the request.
  const RestRoute* route = nullptr;  // Set if a route selected the operation.
};

// Reads an operation's input from the JSON in the body of a POST.
absl::StatusOr<MessagePtr> ReadPostedInput(const HttpRequest& request, const Method& method);

// Returns the error for an operation that `service` lacks. `description` quotes the operation.
absl::Status UnservedOperation(const AwsService& service, absl::string_view description);

// JSON 1.1. The request must have an X-Amz-Target header, and `service` must use this protocol.
AwsCall ReadJsonCall(const AwsRegistry& registry, const AwsService& service,
                     const HttpRequest& request);
HttpResponse JsonResponse(const AwsService& service, const absl::StatusOr<MessagePtr>& result);

// REST JSON. `service` must use this protocol, and `route` is the call's.
bool OwnsPath(const RestJsonProtocol& protocol, absl::string_view path);
AwsCall ReadRestCall(const AwsRegistry& registry, const AwsService& service,
                     const HttpRequest& request);
HttpResponse RestResponse(const AwsService& service, const RestRoute* route,
                          const absl::StatusOr<MessagePtr>& result);

// Query. `service` must use this protocol. QueryActionOf returns nothing if there is no Action.
std::optional<absl::string_view> QueryActionOf(const HttpRequest& request);
HttpResponse AnswerQuery(const AwsRegistry& registry, const AwsService& service,
                         absl::string_view action, const Caller& caller,
                         absl::string_view account_id, absl::string_view request_id);
HttpResponse QueryErrorResponse(const AwsService& service, const absl::Status& status,
                                absl::string_view request_id);

// EC2's own Query protocol. `service` must use it.
bool IsEc2Request(const Ec2Protocol& protocol, const HttpRequest& request);
AwsCall ReadEc2Call(const AwsRegistry& registry, const AwsService& service,
                    const HttpRequest& request);
HttpResponse Ec2Response(const AwsService& service, const absl::StatusOr<MessagePtr>& result,
                         absl::string_view request_id);

}  // namespace berth
