#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "absl/container/btree_set.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "berth/agent/v1/messages.pb.h"
#include "model/transaction.h"
#include "server/engine/outbox.h"
#include "server/rpc/arns.h"
#include "server/rpc/stream.h"
#include "storage/archive.h"

namespace berth {

class HostAuthenticator;
class SecretResolver;

class Scheduler;
class InventoryReconciler;

// The server's end of every agent's link, on the engine's thread. It tells agents what has changed,
// applies what they report, and notices when they go silent. Only the facts that an instance
// connected, left or was declared lost are stored; heartbeats stay here.
class AgentHub final : public StateObserver {
 public:
  AgentHub(Transaction& transaction, const Archive& archive, Outbox& outbox, const Arns& arns,
           absl::Duration usual_heartbeat, absl::Duration lost_after);

  // Call it before Start.
  void Use(HostAuthenticator& host_authenticator, SecretResolver& secret_resolver) {
    host_authenticator_ = &host_authenticator;
    secret_resolver_ = &secret_resolver;
  }

  // Gives each stored instance `lost_after` to come back.
  void Start(Scheduler& scheduler);

  void Handle(StreamEvent event);

  // Drops silent links, and declares absent instances lost.
  void CheckLiveness();
  absl::Time next_check() const;
  // The server has not listened for `pause`, up to now: it was frozen, or its clock was stepped. If
  // that could have hidden a heartbeat, every agent gets its full time again.
  void ExcuseSilence(absl::Duration pause);

  // Sends each agent what has changed for it since the last call.
  void SendAssignments();

  // Changes whenever the instance's agent connects anew; 0 while it is not connected.
  uint64_t GenerationOf(InstanceId id) const;
  // Requires that it is connected.
  void Send(InstanceId id, agent::v1::ServerMessage message);

  // Takes the output that agents send.
  std::function<void(InstanceId, agent::v1::LogData&)> on_log_data;
  std::function<void(InstanceId, const agent::v1::TaskTail&)> on_tail;
  std::function<void(InstanceId, const agent::v1::ExecNews&)> on_exec_news;

  void OnInstanceChanged(const Instance& instance) override;
  void OnTaskChanged(const Task& task, std::optional<TaskLifecycle> before) override;

 private:
  // One for each registered instance.
  struct Link {
    InstanceId instance;
    StreamPeerPtr peer;  // Null while the agent is away.
    uint64_t generation = 0;
    absl::Time last_heard;
    absl::Duration heartbeat;
    absl::Time check_at = absl::InfiniteFuture();
    uint64_t version = 0;  // Of the assignments last sent.
    bool send_all = false;
    absl::Time renew_credential_at = absl::InfiniteFuture();
    std::vector<TaskId> changed;
  };

  void Greet(const StreamPeerPtr& peer, const CallerPtr& caller, const agent::v1::Hello& hello);
  void RenewCredentialIfDue(Link& link);
  absl::Duration HeartbeatPeriod() const;
  void Receive(Link& link, agent::v1::AgentMessage& message);
  void ApplyReport(Link& link, const agent::v1::Report& report);
  void AnswerProbe(const StreamPeerPtr& peer, const CallerPtr& caller,
                   const agent::v1::Hello& hello);
  void AskForInventory(const Link& link);
  void Disconnect(Link& link);
  void DeclareLost(const Instance& instance);
  void Detach(Link& link);
  void Dismiss(const StreamPeerPtr& peer, uint64_t generation, agent::v1::Dismissal dismissal);
  void MarkChanged(Link& link, std::optional<TaskId> task);
  void CheckAt(Link& link, absl::Time time);
  void Stamp(agent::v1::ServerMessage& message, uint64_t generation) const;

  Transaction& transaction_;
  const State& state_;
  const Archive& archive_;
  Outbox& outbox_;
  const Arns& arns_;
  const absl::Duration usual_heartbeat_;
  const absl::Duration lost_after_;
  HostAuthenticator* host_authenticator_ = nullptr;
  SecretResolver* secret_resolver_ = nullptr;

  std::shared_ptr<InventoryReconciler> reconciler_;
  absl::node_hash_map<InstanceId, Link> links_;
  absl::flat_hash_map<const StreamPeer*, Link*> by_peer_;
  absl::btree_set<std::pair<absl::Time, InstanceId>> checks_;
  std::vector<InstanceId> to_update_;
  uint64_t last_generation_ = 0;
  absl::Time listening_since_ = absl::InfinitePast();
};

}  // namespace berth
