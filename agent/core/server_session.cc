#include "agent/core/server_session.h"

#include <algorithm>

#include "base/backoff.h"
#include "base/status.h"

namespace berth::agent {
namespace {

constexpr Backoff kRedialBackoff{.first = absl::Milliseconds(100), .longest = absl::Seconds(2)};
constexpr int kMaxCountedDialFailures = 8;
constexpr absl::Duration kWelcomeTimeout = absl::Seconds(10);
constexpr absl::Duration kMinHeartbeatPeriod = absl::Milliseconds(10);
constexpr int kMaxUnansweredHeartbeats = 3;

// A Hello from a connection that this agent has already given up can reach the server late, and
// supersede the agent's new connection. So an agent whose connection is superseded within its first
// few heartbeats connects again. It does that only a few times in a row, so that two agents with
// the same instance id do not displace each other for ever.
constexpr int kNewConnectionHeartbeats = 6;
constexpr int kMaxIgnoredDismissals = 3;

}  // namespace

ServerSession::ServerSession(Owner& owner, Clock& clock, Link& link, uint64_t seed)
    : owner_(owner), link_(link), timer_(clock), random_(seed) {}

void ServerSession::Resume() {
  if (state_ == State::kPaused) Dial();
}

void ServerSession::Pause() {
  state_ = State::kPaused;
  timer_.Cancel();
  link_.Close();
}

void ServerSession::Send(v1::AgentMessage& message) {
  message.set_generation(generation_);
  link_.Send(message);
}

void ServerSession::Dial() {
  state_ = State::kAwaitingWelcome;
  v1::AgentMessage message;
  owner_.FillHello(*message.mutable_hello());
  message.mutable_hello()->set_contested_at(contested_at_);
  link_.Open(*this);
  link_.Send(message);
  timer_.Set(kWelcomeTimeout,
             [this] { OnClosed(absl::DeadlineExceededError("the server did not answer")); });
}

void ServerSession::OnMessage(v1::ServerMessage& message) {
  absl::Status result = IsWelcomed() ? CheckSender(message) : absl::OkStatus();
  if (!result.ok()) return OnClosed(result);
  unanswered_heartbeats_ = 0;

  if (message.has_dismissal()) {
    const v1::Dismissal& dismissal = message.dismissal();
    const bool superseded =
        dismissal.reason() == v1::Dismissal::REASON_SUPERSEDED &&
        (heartbeats_ >= kNewConnectionHeartbeats || ++ignored_dismissals_ > kMaxIgnoredDismissals);
    const bool is_final = superseded || dismissal.reason() == v1::Dismissal::REASON_INVALID ||
                          dismissal.reason() == v1::Dismissal::REASON_DEREGISTERED ||
                          dismissal.reason() == v1::Dismissal::REASON_NOT_ITS_INSTANCE;
    contested_at_ = dismissal.contested_at();
    if (!is_final) return OnClosed(absl::FailedPreconditionError(dismissal.message()));
    Pause();
    return owner_.OnDismissed(dismissal);
  }
  result = IsWelcomed() ? owner_.OnMessage(message) : Accept(message);
  if (!result.ok()) OnClosed(result);
}

void ServerSession::OnClosed(const absl::Status& why) {
  link_.Close();
  state_ = State::kBackingOff;
  timer_.Set(Jittered(kRedialBackoff.Delay(failures_)), [this] { Dial(); });
  failures_ = std::min(failures_ + 1, kMaxCountedDialFailures);
  owner_.OnDisconnected(why);
}

absl::Status ServerSession::Accept(const v1::ServerMessage& message) {
  if (!message.has_welcome()) return absl::InternalError("the server did not begin with a Welcome");
  RETURN_IF_ERROR(owner_.OnWelcome(message));
  state_ = State::kWelcomed;
  heartbeats_ = 0;
  contested_at_ = 0;
  store_id_ = message.store_id();
  epoch_ = message.epoch();
  generation_ = message.generation();
  heartbeat_period_ =
      std::max(absl::Milliseconds(message.welcome().heartbeat_millis()), kMinHeartbeatPeriod);
  // Add jitter, so that agents that connected together do not all send heartbeats together.
  timer_.Set(Jittered(heartbeat_period_), [this] { SendHeartbeat(); });
  return absl::OkStatus();
}

absl::Status ServerSession::CheckSender(const v1::ServerMessage& message) const {
  if (message.store_id() == store_id_ && message.generation() == generation_ &&
      message.epoch() >= epoch_) {
    return absl::OkStatus();
  }
  return absl::FailedPreconditionError("a message came from another store, epoch or connection");
}

// Silence is counted in heartbeats and not in time, so that an agent that was itself stalled does
// not conclude that the server has gone.
void ServerSession::SendHeartbeat() {
  if (++unanswered_heartbeats_ > kMaxUnansweredHeartbeats) {
    return OnClosed(absl::DeadlineExceededError("the server has missed three heartbeats"));
  }
  // The backoff is reset only once a connection has lasted until a heartbeat.
  failures_ = 0;
  if (heartbeats_ < kNewConnectionHeartbeats && ++heartbeats_ == kNewConnectionHeartbeats)
    ignored_dismissals_ = 0;
  v1::AgentMessage message;
  owner_.FillHeartbeat(*message.mutable_heartbeat());
  Send(message);
  timer_.Set(heartbeat_period_, [this] { SendHeartbeat(); });
}

absl::Duration ServerSession::Jittered(absl::Duration most) {
  constexpr int64_t kSteps = 1000;
  return most * (kSteps + static_cast<int64_t>(random_() % kSteps)) / (2 * kSteps);
}

}  // namespace berth::agent
