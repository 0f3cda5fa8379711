#pragma once

#include <cstdint>

#include "absl/container/btree_map.h"
#include "server/agents/agent_hub.h"
#include "server/api/call.h"

namespace berth {

// Serves StreamLogs from the task's host, over its agent's link. The agent sends more only when the
// reader has taken the last, so a slow reader holds up nobody else. Where the host cannot give the
// output, the reader gets the tail that the archive has kept.
class LogRelay {
 public:
  static constexpr size_t kMaxStreams = 1024;

  LogRelay(const Call& call, AgentHub& agents, Outbox& outbox);

  void Handle(StreamEvent event);

  // Opens the streams whose task has been placed, and ends those whose agent has gone.
  void Advance();

 private:
  struct Stream {
    PeerPtr reader;
    v1::StreamLogsRequest request;
    TaskId task;
    InstanceId instance;
    uint64_t generation = 0;  // Of the link that it was opened on; 0 until it is.
    bool owes_flow = false;
    bool has_output = false;  // Some has been passed on.
  };

  absl::Status Accept(const PeerPtr& reader, const v1::StreamLogsRequest& request);
  // Returns how the stream ends, if it does.
  std::optional<absl::Status> Advance(uint64_t id, Stream& stream);
  // Sends the kept tail instead. Returns how the stream ends: with `trouble`, if there is none.
  absl::Status FallBack(const Stream& stream, const absl::Status& trouble);
  void OnData(InstanceId from, agent::v1::LogData& data);
  void SendFlow(uint64_t id, const Stream& stream, bool cancel);
  void Close(const PeerPtr& reader, absl::Status status);

  const Call& call_;
  AgentHub& agents_;
  Outbox& outbox_;
  absl::btree_map<uint64_t, Stream> streams_;
  uint64_t last_id_ = 0;
};

}  // namespace berth
