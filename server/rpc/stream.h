#pragma once

#include <memory>

#include "absl/status/status.h"
#include "server/rpc/endpoint.h"

// How wires and handlers talk about streaming calls. An agent's link is one such stream.
namespace berth {

// The far end of a stream. Any thread may use it, also after the stream has ended.
class StreamPeer {
 public:
  virtual ~StreamPeer() = default;

  // Does not block. A peer that falls too far behind is cut off.
  virtual void Send(const google::protobuf::Message& message) = 0;

  // Ends the stream, after the messages that have been sent.
  virtual void Close(const absl::Status& status) = 0;

  // Says that one of the peer's messages has left the engine's inbox. The wire stops reading from a
  // peer that has many messages still there.
  virtual void OnTaken() {}
};

using StreamPeerPtr = std::shared_ptr<StreamPeer>;

struct StreamEvent {
  enum Type {
    kMessage,
    kDrained,     // The peer has taken all that was sent to it.
    kInputEnded,  // The peer will send no more, but it still listens.
    kClosed,      // This is the last event of every stream.
  };

  const StreamMethod* method;
  Type type;
  StreamPeerPtr peer;
  MessagePtr message;
  CallerPtr caller;  // The wire sets it. If it does not, the engine sets it to Caller::Anyone.
};

// Where a wire sends the events of its streams. Any thread may use it.
class StreamEndpoint {
 public:
  virtual ~StreamEndpoint() = default;

  // Does not block.
  virtual void Deliver(StreamEvent event) = 0;
};

}  // namespace berth
