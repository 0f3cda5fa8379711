#pragma once

#include <google/protobuf/descriptor.h>
#include <google/protobuf/message.h>

#include <functional>
#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "server/rpc/access_rule.h"

// All that a wire needs to serve the API: the table of methods, and somewhere to send calls.
namespace berth {

enum class Wire { kGrpc, kAwsJson };

using MessagePtr = std::unique_ptr<google::protobuf::Message>;

// Takes a call's outcome. It runs once, on any thread, and must not block.
using Reply = std::function<void(absl::StatusOr<MessagePtr>)>;

// A unary method of berth.v1.ControlPlane.
struct Method {
  const google::protobuf::MethodDescriptor* descriptor;
  const google::protobuf::Message* request_prototype;
  bool on_aws_wire;
  // Runs on the engine's thread.
  void (*handle)(Call& call, const google::protobuf::Message& request, Reply reply);
  AccessRule rule;
};

// Every unary method. One that is added here appears on both wires.
std::span<const Method> Methods();

// Null if there is no method of that name, such as "RunTask".
const Method* FindMethod(absl::string_view name);

// Safe to use from any thread.
class Endpoint {
 public:
  virtual ~Endpoint() = default;

  // Checks and runs a request, and counts it in the metrics. Does not block.
  virtual void Submit(const Method& method, Wire wire, CallerPtr caller, MessagePtr request,
                      Reply reply) = 0;

  // Counts a request that the wire refused itself. `method` is null if it named none that exists.
  virtual void CountRefusal(const Method* method, Wire wire, absl::StatusCode code) = 0;
};

}  // namespace berth
