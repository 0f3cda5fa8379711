#pragma once

#include <cstdint>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "server/auth/security_context.h"
#include "server/modules/agents/agent_hub.h"
#include "server/rpc/call.h"

namespace berth::exec {

// Serves Exec over the connection of the task's agent, and audits the start and end of each
// session. The access rule decides who may open one. The relay buffers no session data: each side
// may be only a few messages ahead of the other, so a stalled session delays nothing else on the
// connection.
class ExecRelay final : public Component {
 public:
  static constexpr size_t kMaxSessions = 128;

  ExecRelay(const Call& call, agents::AgentHub& agents, Outbox& outbox,
            const SecurityContext& security);
  // Audits the end of the sessions that are still open.
  ~ExecRelay() override;

  void Handle(const StreamEvent& event);

  // Ends the sessions whose agent has gone.
  void AfterScheduling() override;

 private:
  struct Session {
    uint64_t id = 0;
    StreamPeerPtr client;
    CallerPtr caller;
    v1::ExecStart start;
    InstanceId instance;
    uint64_t generation = 0;  // The agent connection on which it was opened.
    uint32_t inputs_ahead = 0;
    uint32_t responses_ahead = 0;
  };

  // Returns the session's id, or 0 if it was refused.
  uint64_t Open(const StreamEvent& event);
  absl::Status Route(Session& session) const;
  // Both return the session's final status if it has to end, and otherwise nothing.
  std::optional<absl::Status> OnClientEvent(Session& session, const StreamEvent& event);
  std::optional<absl::Status> OnAgentMessage(Session& session, const agent::v1::ExecNews& news);
  void SendToAgent(const Session& session, agent::v1::ExecOrder order);
  void End(const Session& session, const absl::Status& why, std::optional<int32_t> exit_code = {});
  void AuditEnd(const Session& session, const absl::Status& why, std::optional<int32_t> exit_code);

  const Call& call_;
  agents::AgentHub& agents_;
  Outbox& outbox_;
  const SecurityContext& security_;
  absl::btree_map<uint64_t, Session> sessions_;
  // The session id of each open stream that has sent a message. An entry stays after its session
  // has ended, so that the stream cannot open a second.
  absl::flat_hash_map<const StreamPeer*, uint64_t> session_ids_;
  uint64_t last_id_ = 0;
};

}  // namespace berth::exec
