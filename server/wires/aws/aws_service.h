#pragma once

#include <string>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "server/rpc/caller.h"
#include "server/rpc/method.h"

// The description of one AWS service. A descriptor says how the service's requests are recognised
// and how its errors are named. It does not list operations: those are the methods whose proto
// option `aws` or `default_aws` has the service's signing name.

namespace berth {

// AWS's JSON 1.1 protocol: a POST whose X-Amz-Target header is `target_prefix` and the operation.
struct JsonProtocol {
  absl::string_view target_prefix;  // Such as "Logs_20140328.".
};

// One operation of a REST service.
struct RestRoute {
  absl::string_view verb;
  // Such as "/schedules/{Name}?groupName&clientToken". A path may end with one label in braces. The
  // label and the listed query parameters set the string or integer fields with those JSON names,
  // ignoring case. The JSON body of a POST or a PUT sets the other fields.
  absl::string_view pattern;
  absl::string_view operation;
  // These are only for an operation whose JSON differs in shape from its method's messages.
  absl::Status (*read_body)(absl::string_view json, google::protobuf::Message& input) = nullptr;
  std::string (*write_body)(const google::protobuf::Message& output) = nullptr;
};

// AWS's REST JSON protocol: the verb and the path select the operation.
struct RestJsonProtocol {
  // If this is set, the service owns every path that starts with it, and an operation without a
  // route is a POST to this prefix and its name in lower case.
  absl::string_view operation_prefix;
  std::vector<RestRoute> routes;
};

// An action of the Query protocol. It is answered on the HTTP thread, without the engine.
struct QueryAction {
  absl::string_view name;
  // Returns the XML inside the action's Result element.
  std::string (*answer)(const Caller& caller, absl::string_view account_id);
};

// AWS's Query protocol: a form whose Action parameter is the operation, answered in XML.
struct QueryProtocol {
  absl::string_view xml_namespace;
  std::vector<QueryAction> actions;
};

// EC2's variant of the Query protocol, whose actions are methods.
struct Ec2Protocol {
  absl::string_view version;  // The Version parameter of its requests.
};

// A failure as one service reports it. The service's protocol lays this out in the response.
struct AwsError {
  int http_status;
  std::string exception;
};

// Names an error as ECS does, which suits most JSON services. A handler chooses any other exception
// with EcsError.
AwsError StandardAwsError(const absl::Status& status);

// An operation that Berth refuses on purpose.
struct RefusedOperation {
  absl::string_view name;
  absl::string_view reason;  // Continues the sentence 'Berth does not serve "NAME", which ...'.
};

struct AwsService {
  absl::string_view name;          // What messages call it, such as "ECS".
  absl::string_view signing_name;  // Its name in a SigV4 credential scope, such as "ecs".
  // If services of several protocols recognise a request, the earliest in this list takes it.
  std::variant<RestJsonProtocol, JsonProtocol, Ec2Protocol, QueryProtocol> protocol;
  AwsError (*error_of)(const absl::Status& status) = StandardAwsError;
  absl::string_view docs_page;  // The page that lists its operations.
  std::vector<RefusedOperation> refused;
};

}  // namespace berth
