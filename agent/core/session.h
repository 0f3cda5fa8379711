#pragma once

#include <cstdint>
#include <random>
#include <string>

#include "agent/core/clock.h"
#include "agent/core/link.h"

namespace berth::agent {

// Keeps a connection to the server: dials, greets, sends heartbeats, and after any trouble backs
// off and dials again. Only messages of the welcomed connection get past it. Agent's thread only.
class Session final : private Link::Observer {
 public:
  class Owner {
   public:
    virtual void FillHello(v1::Hello& hello) = 0;
    // An error refuses this server.
    virtual absl::Status OnWelcome(const v1::ServerMessage& message) = 0;
    // An error drops the connection.
    virtual absl::Status OnMessage(v1::ServerMessage& message) = 0;
    // A connection, or an attempt at one, has ended, and another will be made.
    virtual void OnDisconnected(const absl::Status& why) = 0;
    // The session has paused, since another attempt would be of no use.
    virtual void OnDismissed(const v1::Dismissal& dismissal) = 0;

   protected:
    ~Owner() = default;
  };

  // `seed` decides the jitter.
  Session(Owner& owner, Clock& clock, Link& link, uint64_t seed);
  ~Session() { link_.Close(); }

  // A session begins paused.
  void Resume();
  // Hangs up without telling the owner.
  void Pause();

  bool IsWelcomed() const { return state_ == State::kWelcomed; }
  // Requires IsWelcomed(). Fills in the generation.
  void Send(v1::AgentMessage& message);

 private:
  enum class State : uint8_t { kPaused, kBackingOff, kGreeting, kWelcomed };

  void OnMessage(v1::ServerMessage& message) override;
  void OnClosed(const absl::Status& why) override;

  void Dial();
  absl::Status Accept(const v1::ServerMessage& message);
  absl::Status CheckSender(const v1::ServerMessage& message) const;
  void Beat();
  // Between half of `most` and all of it.
  absl::Duration Jittered(absl::Duration most);

  Owner& owner_;
  Link& link_;
  Timer timer_;
  std::minstd_rand random_;
  State state_ = State::kPaused;
  int failures_ = 0;
  int silent_beats_ = 0;
  int beats_ = 0;    // Of this connection, as far as its age matters.
  int doubted_ = 0;  // Young connections in a row that were superseded.
  absl::Duration heartbeat_period_;
  std::string store_id_;
  uint64_t epoch_ = 0;
  uint64_t generation_ = 0;
};

}  // namespace berth::agent
