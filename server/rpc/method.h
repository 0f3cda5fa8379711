#pragma once

#include <google/protobuf/descriptor.h>
#include <google/protobuf/message.h>

#include <deque>
#include <functional>
#include <memory>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "server/rpc/access_rule.h"

// The methods of the API, as modules register them and wires serve them.
namespace berth {

struct StreamEvent;

enum class Wire { kGrpc, kAwsJson };

using MessagePtr = std::unique_ptr<google::protobuf::Message>;

// Takes a call's outcome. It runs once, on any thread, and must not block.
using Reply = std::function<void(absl::StatusOr<MessagePtr>)>;

// A unary method.
struct Method {
  const google::protobuf::MethodDescriptor* descriptor;
  const google::protobuf::Message* request_prototype;
  // Runs on the engine's thread.
  void (*handle)(const Components& components, Call& call, const google::protobuf::Message& request,
                 Reply reply);
  AccessRule rule;
  // The name in the audit log, the metrics and forwarded calls, which MethodTable sets. It is
  // "RunTask" in package berth.v1, and elsewhere it includes the service, as in "Logs.TagResource".
  std::string name;
  // The request's field client_token, which MethodTable sets. It is null if there is none.
  const google::protobuf::FieldDescriptor* client_token = nullptr;
  // MethodTable also sets these. The first is the request's cluster or job queue, by which calls
  // take turns. The others are the fields next_token of a list.
  const google::protobuf::FieldDescriptor* owner = nullptr;
  const google::protobuf::FieldDescriptor* request_token = nullptr;
  const google::protobuf::FieldDescriptor* response_token = nullptr;
};

// Returns the flow in which a call takes turns: that of the cluster or queue that it names, or else
// that of its method.
size_t FlowOf(const Method& method, const google::protobuf::Message& request);
// Returns the flow of a cluster or a queue, by its name or ARN.
size_t FlowOf(absl::string_view owner);

// Decides which of the engine's lanes a stream's message waits in.
enum class MessageClass {
  kOrdinary,
  kHeartbeat,  // It changes nothing stored, so it is handled even while the disk is behind.
  kGreeting,   // It opens the stream, and is refused while the engine is overloaded.
};

struct StreamOptions {
  bool reports_drained = true;       // Whether the handler gets StreamEvent::kDrained.
  bool reports_input_ended = false;  // If not, the stream closes when its client has sent all.
  // A client that lets more than this wait for it is cut off.
  size_t max_unsent_bytes = size_t{64} << 20;
  // For a method whose client sends many messages. If this is null, all of them are ordinary.
  MessageClass (*classify)(const google::protobuf::Message& message) = nullptr;
};

// A streaming method.
struct StreamMethod {
  const google::protobuf::MethodDescriptor* descriptor = nullptr;
  const google::protobuf::Message* request_prototype = nullptr;
  StreamOptions options;
  // Runs on the engine's thread. It is null for a stream that a wire serves by itself.
  void (*handle)(const Components& components, StreamEvent event) = nullptr;
  AccessRule rule;
};

// Every method that the server has. Once it is filled, any thread may read it, and its entries keep
// their addresses.
class MethodTable {
 public:
  MethodTable() = default;
  MethodTable(const MethodTable&) = delete;

  // Both require that no method has the same name.
  void Add(const Method& method);
  void Add(const StreamMethod& method);

  const std::deque<Method>& methods() const { return methods_; }
  const std::deque<StreamMethod>& streams() const { return streams_; }

  // Each takes a name such as "RunTask", and returns null if there is no such method.
  const Method* FindMethod(absl::string_view name) const;
  const StreamMethod* FindStream(absl::string_view name) const;

 private:
  std::deque<Method> methods_;
  std::deque<StreamMethod> streams_;
  absl::flat_hash_map<std::string, const Method*> by_name_;
};

// Returns the method that takes this request: one of a service in the request's own file, or else
// one of ControlPlane or AgentLink. Requires that there is one.
const google::protobuf::MethodDescriptor* MethodTaking(const google::protobuf::Descriptor& request);

}  // namespace berth
