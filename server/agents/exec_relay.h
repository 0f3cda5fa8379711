#pragma once

#include <cstdint>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "server/agents/agent_hub.h"
#include "server/api/call.h"

namespace berth {

// Serves Exec over the link of the task's agent, and audits each session's start and end. Who may
// open one is the method table's business. It keeps none of a session's bytes: each side may be
// only a few messages ahead of the other, so a stalled session holds up nothing else on the link.
class ExecRelay {
 public:
  static constexpr size_t kMaxSessions = 128;

  ExecRelay(const Call& call, AgentHub& agents, Outbox& outbox);
  // Audits the end of the sessions that are still open.
  ~ExecRelay();

  void Handle(const StreamEvent& event);

  // Ends the sessions whose agent has gone.
  void Advance();

 private:
  struct Session {
    uint64_t id = 0;
    PeerPtr client;
    CallerPtr caller;
    v1::ExecStart start;
    InstanceId instance;
    uint64_t generation = 0;  // Of the link that it was opened on.
    uint32_t inputs_ahead = 0;
    uint32_t responses_ahead = 0;
  };

  // Returns the session's id, or 0 if it was refused.
  uint64_t Open(const StreamEvent& event);
  absl::Status Route(Session& session) const;
  // Both return how the session ends, if it does.
  std::optional<absl::Status> OnClientEvent(Session& session, const StreamEvent& event);
  std::optional<absl::Status> OnNews(Session& session, const agent::v1::ExecNews& news);
  void Order(const Session& session, agent::v1::ExecOrder order);
  void End(const Session& session, const absl::Status& why, std::optional<int32_t> exit_code = {});
  void AuditEnd(const Session& session, const absl::Status& why, std::optional<int32_t> exit_code);

  const Call& call_;
  AgentHub& agents_;
  Outbox& outbox_;
  absl::btree_map<uint64_t, Session> sessions_;
  // Each open stream that has sent a message. One stays after its session, so as to get no second.
  absl::flat_hash_map<const Peer*, uint64_t> session_ids_;
  uint64_t last_id_ = 0;
};

}  // namespace berth
