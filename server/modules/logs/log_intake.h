#pragma once

#include "server/modules/agents/agent_hub.h"
#include "server/modules/logs/log_groups.h"

namespace berth::logs {

// Passes agents' batches of output to the log service, which answers them. The engine never touches
// the output itself. It only says whose each new stream is, and so which host may write to it.
class LogIntake final : public Component {
 public:
  LogIntake(const Call& call, agents::AgentHub& agents, Outbox& outbox, LogGroups& groups,
            LogService* service);

 private:
  void OnBatch(const Instance& from, agent::v1::AgentMessage& message);
  // Returns nothing if the host may not begin the chunk's stream.
  absl::StatusOr<std::optional<LogOrigin>> OriginOf(const std::string& instance_id,
                                                    const agent::v1::LogChunk& chunk);

  const Call& call_;
  agents::AgentHub& agents_;
  Outbox& outbox_;
  LogGroups& groups_;
  LogService* const service_;
};

}  // namespace berth::logs
