#pragma once

#include "absl/status/statusor.h"
#include "base/http/http_server.h"
#include "server/rpc/endpoint.h"

namespace berth {

// An HTTP request, as one of AWS's protocols reads it.
struct WireCall {
  const Method* method = nullptr;    // Null if it names none that the protocol has.
  absl::StatusOr<MessagePtr> input;  // An error if the wire itself refuses it.
  // Words the call's outcome, or that refusal. Safe to use from any thread.
  HttpResponse (*answer)(const absl::StatusOr<MessagePtr>& outcome) = nullptr;
};

// Whether the method is an operation of Batch's. Batch also reaches ECS's three tag methods.
bool IsBatchOperation(const Method& method);

// An operation's input from the JSON in the body of a POST.
absl::StatusOr<MessagePtr> ReadPostedInput(const HttpRequest& request, const Method& method);

// ECS's protocol: POST / with the operation in X-Amz-Target.
WireCall ReadEcsCall(const MethodTable& methods, const HttpRequest& request);

// Batch's protocol: POST /v1/OPERATION in lower case, and GET, POST and DELETE /v1/tags/ARN.
inline constexpr absl::string_view kBatchPrefix = "/v1/";
WireCall ReadBatchCall(const MethodTable& methods, const HttpRequest& request);

}  // namespace berth
