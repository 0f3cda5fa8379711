#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "server/modules/agents/agent_hub.h"

namespace berth::agents {

// Tells each agent which tasks to run and to stop, on the engine's thread. An agent gets at most
// one message a turn: all of its tasks after it connects or asks, and otherwise those that changed.
class AssignmentSender final : public Component {
 public:
  // Adds another module's part, such as secrets, to a message on its way to an instance.
  using Decorator = std::function<void(InstanceId to, agent::v1::Assignments& assignments)>;

  AssignmentSender(Transaction& transaction, AgentHub& hub);

  void AddDecorator(Decorator decorator) { decorators_.push_back(std::move(decorator)); }

  // Sends the task again in this turn, or with no task all of them. It does nothing while the agent
  // is away, because the agent then gets everything when it returns.
  void Resend(InstanceId to, std::optional<TaskId> task);

  void AfterScheduling() override;

  void OnInstanceChanged(const Instance& instance);
  void OnTaskChanged(const Task& task, std::optional<TaskLifecycle> before);

 private:
  struct Recipient {
    uint64_t version = 0;  // The version of the last message that the agent was sent.
    bool send_all = false;
    std::vector<TaskId> changed;
  };

  void OnConnected(const Instance& instance, const agent::v1::Hello& hello);
  void Send(const Instance& instance, Recipient& recipient, bool full, std::vector<TaskId> tasks);

  const State& state_;
  AgentHub& hub_;
  std::vector<Decorator> decorators_;
  absl::flat_hash_map<InstanceId, Recipient> recipients_;
  std::vector<InstanceId> to_update_;
};

}  // namespace berth::agents
