#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/btree_set.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "base/signal.h"
#include "berth/agent/v1/messages.pb.h"
#include "model/transaction.h"
#include "server/config/settings.h"
#include "server/engine/component.h"
#include "server/engine/outbox.h"
#include "server/modules/agents/heartbeats.h"
#include "server/modules/agents/silence_watch.h"
#include "server/modules/joining/host_authenticator.h"
#include "server/modules/joining/rivals.h"
#include "server/rpc/arns.h"
#include "server/rpc/stream.h"
#include "storage/archive.h"

namespace berth::agents {

// The signals by which other modules follow the agents' links, on the engine's thread.
struct LinkChanges {
  // A Hello has been authenticated, and is about to be registered or refused.
  Signal<const agent::v1::Hello&> greeting;
  // The agent has been welcomed, so it can be sent messages.
  Signal<const Instance&, const agent::v1::Hello&> connected;
  Signal<InstanceId> disconnected;
  // The agent has sent a heartbeat, and sends one in each such period. This happens outside any
  // turn, so a subscriber may neither change a record nor send anything.
  Signal<InstanceId, const agent::v1::Heartbeat&, absl::Duration> heartbeat;
  // The hub has applied the report to the instance's tasks. The last argument has the entries for
  // tasks that hold nothing on this instance, which the hub has left alone.
  Signal<const Instance&, const agent::v1::Report&, std::span<const agent::v1::TaskStatus* const>>
      reported;
};

// The server's end of every agent's link, on the engine's thread. It welcomes agents, applies what
// they report, notices when they go silent, and passes their other messages to the modules that
// asked for them. The store records only that an instance connected, left or was declared lost;
// heartbeats stay in memory.
class AgentHub final : public Component {
 public:
  using MessageHandler = std::function<void(const Instance&, agent::v1::AgentMessage&)>;

  AgentHub(Transaction& transaction, const Archive& archive, Outbox& outbox, const Arns& arns,
           const Settings& settings, joining::HostAuthenticator& host_authenticator,
           SilenceWatch& silence_watch);

  // Components call these two from their constructors. Each kind of message has one handler.
  void OnMessage(agent::v1::AgentMessage::BodyCase kind, MessageHandler handler);
  LinkChanges& changes() { return changes_; }

  void Handle(StreamEvent event);

  // Gives each stored instance `lost_after` to come back.
  absl::Status Start() override;
  // Drops silent links, and declares absent instances lost.
  void BeforeScheduling() override;
  absl::Time next_due() const override;
  // If the pause could have hidden a heartbeat, every agent gets its full time again.
  void OnPause(absl::Duration pause) override;

  // Identifies the instance's connection. It changes each time that the agent connects, and is 0
  // while the agent is away.
  uint64_t GenerationOf(InstanceId id) const;
  // Sends the message once this turn is durable. Requires that the instance's agent is connected.
  void Send(InstanceId id, agent::v1::ServerMessage message);
  // Returns a function that sends at once on the agent's present connection, from any thread. It is
  // for messages that reveal nothing of the state.
  std::function<void(agent::v1::ServerMessage)> SenderTo(InstanceId id) const;

  void OnInstanceChanged(const Instance& instance);

 private:
  // Each registered instance has one of these, whether or not its agent is connected.
  struct Link {
    InstanceId instance;
    StreamPeerPtr peer;  // Null while the agent is away.
    uint64_t generation = 0;
    absl::Time connected_at;
    absl::Time last_heard;
    absl::Duration heartbeat;
    absl::Time check_at = absl::InfiniteFuture();
    absl::Time renew_credential_at = absl::InfiniteFuture();
    bool was_too_old = false;  // The log says so only once.
  };

  void Greet(const StreamPeerPtr& peer, const CallerPtr& caller, const agent::v1::Hello& hello);
  void RefuseAsTooOld(const StreamPeerPtr& peer, const agent::v1::Hello& hello);
  // Returns the connection that the instance in a valid Hello has, if it has one.
  std::optional<joining::Incumbent> IncumbentOf(const agent::v1::Hello& hello) const;
  void RenewCredentialIfDue(Link& link);
  HeartbeatTimes Heartbeats() const;
  void Receive(Link& link, agent::v1::AgentMessage& message);
  void ApplyReport(Link& link, const agent::v1::Report& report);
  void AnswerProbe(const StreamPeerPtr& peer, const CallerPtr& caller,
                   const agent::v1::Hello& hello);
  void Disconnect(Link& link);
  void DeclareLost(const Instance& instance);
  void Detach(Link& link);
  void Dismiss(const StreamPeerPtr& peer, uint64_t generation, agent::v1::Dismissal dismissal);
  void CheckAt(Link& link, absl::Time time);
  void Stamp(agent::v1::ServerMessage& message, uint64_t generation) const;
  void SendNow(StreamPeer& peer, agent::v1::ServerMessage& message) const;

  Transaction& transaction_;
  const State& state_;
  const Archive& archive_;
  Outbox& outbox_;
  const Arns& arns_;
  const Settings& settings_;
  const absl::Duration lost_after_;
  joining::HostAuthenticator& host_authenticator_;
  SilenceWatch& silence_watch_;
  absl::flat_hash_map<agent::v1::AgentMessage::BodyCase, MessageHandler> handlers_;
  LinkChanges changes_;

  absl::node_hash_map<InstanceId, Link> links_;
  absl::flat_hash_map<const StreamPeer*, Link*> by_peer_;
  absl::btree_set<std::pair<absl::Time, InstanceId>> checks_;
  uint64_t last_generation_ = 0;
  absl::Time listening_since_ = absl::InfinitePast();
};

}  // namespace berth::agents
