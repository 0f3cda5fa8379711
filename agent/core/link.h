#pragma once

#include "absl/status/status.h"
#include "berth/agent/v1/messages.pb.h"

namespace berth::agent {

// The transport to the server, which carries one stream at a time. It is used only on the agent's
// thread, and never calls the observer from inside one of its own methods.
class Link {
 public:
  class Observer {
   public:
    // The observer may move fields out of `message`.
    virtual void OnMessage(v1::ServerMessage& message) = 0;
    // The stream could not be opened, or has ended. This is the stream's last callback.
    virtual void OnClosed(const absl::Status& why) = 0;

   protected:
    ~Observer() = default;
  };

  virtual ~Link() = default;

  // Opens a stream. Messages can be sent on it immediately.
  virtual void Open(Observer& observer) = 0;
  // Queues a message. The protocol bounds how many there can be.
  virtual void Send(const v1::AgentMessage& message) = 0;
  // Cancels the stream, if there is one. The observer gets no more callbacks for it.
  virtual void Close() = 0;
};

}  // namespace berth::agent
