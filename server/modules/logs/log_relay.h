#pragma once

#include <cstdint>

#include "absl/container/btree_map.h"
#include "server/config/settings.h"
#include "server/modules/agents/agent_hub.h"
#include "server/rpc/call.h"

namespace berth::logs {

// Serves StreamLogs from the task's host, over its agent's connection. The agent sends more only
// when the reader has taken the last message, so a slow reader delays nobody else. If the host
// cannot give the output, the reader gets the tail that is stored in the archive.
class LogRelay final : public Component {
 public:
  static constexpr size_t kMaxStreams = 1024;

  LogRelay(const Call& call, agents::AgentHub& agents, Outbox& outbox, const Settings& settings);

  void Handle(StreamEvent event);

  // Opens the streams whose task has been placed, and ends those whose agent has gone.
  void AfterScheduling() override;

 private:
  struct Stream {
    StreamPeerPtr reader;
    v1::StreamLogsRequest request;
    TaskId task;
    InstanceId instance;
    uint64_t generation = 0;  // The agent connection that serves it, or 0 until it is opened.
    bool owes_flow = false;
    bool has_output = false;  // The reader has been sent some output.
  };

  absl::Status Accept(const StreamPeerPtr& reader, const v1::StreamLogsRequest& request);
  // Returns the stream's final status if it has to end, and otherwise nothing.
  std::optional<absl::Status> Advance(uint64_t id, Stream& stream);
  // Sends the stored tail in place of the host's output, and returns the stream's final status.
  // That is `failure` if there is no stored tail, or if the reader already has some output.
  absl::Status SendStoredTail(const Stream& stream, const absl::Status& failure);
  void OnReport(const Instance& instance, const agent::v1::Report& report,
                std::span<const agent::v1::TaskStatus* const> unexpected);
  void OnData(InstanceId from, agent::v1::LogData& data);
  void SendFlow(uint64_t id, const Stream& stream, bool cancel);
  void Close(const StreamPeerPtr& reader, absl::Status status);

  const Call& call_;
  agents::AgentHub& agents_;
  Outbox& outbox_;
  const size_t tail_bytes_per_container_;
  absl::btree_map<uint64_t, Stream> streams_;
  uint64_t last_id_ = 0;
};

}  // namespace berth::logs
