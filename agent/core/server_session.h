#pragma once

#include <cstdint>
#include <random>
#include <string>

#include "agent/core/clock.h"
#include "agent/core/link.h"

namespace berth::agent {

// Keeps a connection to the server. It connects, sends the Hello and the heartbeats, and after any
// failure backs off and connects again. The owner gets only messages that belong to the connection
// that the server welcomed. Use it only on the agent's thread.
class ServerSession final : private Link::Observer {
 public:
  class Owner {
   public:
    virtual void FillHello(v1::Hello& hello) = 0;
    virtual void FillHeartbeat(v1::Heartbeat& heartbeat) = 0;
    // Returning an error rejects this server.
    virtual absl::Status OnWelcome(const v1::ServerMessage& message) = 0;
    // Returning an error drops the connection.
    virtual absl::Status OnMessage(v1::ServerMessage& message) = 0;
    // A connection, or an attempt at one, has ended, and another will be made.
    virtual void OnDisconnected(const absl::Status& why) = 0;
    // The server has dismissed the agent, and the session has paused because a retry cannot help.
    virtual void OnDismissed(const v1::Dismissal& dismissal) = 0;

   protected:
    ~Owner() = default;
  };

  // `seed` decides the jitter.
  ServerSession(Owner& owner, Clock& clock, Link& link, uint64_t seed);
  ~ServerSession() { link_.Close(); }

  // Starts connecting. A new session is paused until this is called.
  void Resume();
  // Disconnects without telling the owner.
  void Pause();

  bool IsWelcomed() const { return state_ == State::kWelcomed; }
  // Requires IsWelcomed(). Fills in the generation.
  void Send(v1::AgentMessage& message);

 private:
  enum class State : uint8_t { kPaused, kBackingOff, kAwaitingWelcome, kWelcomed };

  void OnMessage(v1::ServerMessage& message) override;
  void OnClosed(const absl::Status& why) override;

  void Dial();
  absl::Status Accept(const v1::ServerMessage& message);
  absl::Status CheckSender(const v1::ServerMessage& message) const;
  void SendHeartbeat();
  // Returns a random duration between half of `most` and `most`.
  absl::Duration Jittered(absl::Duration most);

  Owner& owner_;
  Link& link_;
  Timer timer_;
  std::minstd_rand random_;
  State state_ = State::kPaused;
  int failures_ = 0;
  int unanswered_heartbeats_ = 0;
  int heartbeats_ = 0;          // Sent on this connection, up to kNewConnectionHeartbeats.
  int ignored_dismissals_ = 0;  // How many new connections in a row were superseded.
  int64_t contested_at_ = 0;    // As in the Hello.
  absl::Duration heartbeat_period_;
  std::string store_id_;
  uint64_t epoch_ = 0;
  uint64_t generation_ = 0;
};

}  // namespace berth::agent
