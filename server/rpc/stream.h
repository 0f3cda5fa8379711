#pragma once

#include <memory>
#include <span>

#include "absl/status/status.h"
#include "server/rpc/endpoint.h"

// Streams, as endpoint.h has calls. An agent's link is one of them.
namespace berth {

// The far end of a stream. Safe to use from any thread, and after the stream has ended.
class StreamPeer {
 public:
  virtual ~StreamPeer() = default;

  // Does not block. A peer that falls too far behind is cut off.
  virtual void Send(const google::protobuf::Message& message) = 0;

  // Ends the stream, after what has been sent.
  virtual void Close(const absl::Status& status) = 0;

  // One of its messages has left the engine's inbox. A peer with many still there is not read from.
  virtual void OnTaken() {}
};

using StreamPeerPtr = std::shared_ptr<StreamPeer>;

enum class StreamKind {
  kAgentLink,
  kWatchEvents,
  kWatchEndpoints,
  kStreamBackup,
  kStreamLogs,
  kExec,
  kPeering  // From another server. It never reaches an engine.
};

struct StreamMethod {
  StreamKind kind;
  const google::protobuf::MethodDescriptor* descriptor;
  const google::protobuf::Message* request_prototype;
  AccessRule rule;
};

std::span<const StreamMethod> StreamMethods();

struct StreamEvent {
  enum Type {
    kMessage,
    kDrained,     // The peer has taken all that was sent. An agent's link does not report this.
    kInputEnded,  // The peer will send no more, but still listens. Only exec reports this.
    kClosed,      // The last event of every stream.
  };

  StreamKind kind;
  Type type;
  StreamPeerPtr peer;
  MessagePtr message;
  CallerPtr caller;  // Set by the wire, or else by the engine to Caller::Anyone.
};

// Safe to use from any thread.
class StreamEndpoint {
 public:
  virtual ~StreamEndpoint() = default;

  // Does not block.
  virtual void Deliver(StreamEvent event) = 0;
};

}  // namespace berth
