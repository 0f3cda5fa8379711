#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "server/config/settings.h"
#include "server/modules/agents/agent_hub.h"

namespace berth::agents {

// Tells each agent which tasks to run and to stop, on the engine's thread: all of its tasks after
// it connects or asks, and otherwise those that changed.
//
// A message costs far more than a task in it, and brings a report and an acknowledgement after it.
// So once a cluster's hosts have been sent many in a short time, each further host waits for
// Settings::assignment_delay, and gets all that has gathered by then at once. A quiet cluster's
// assignments leave in the turn that makes them.
//
// What does not fit in one message goes in pieces, each when the agent has asked for it.
class AssignmentSender final : public Component {
 public:
  // Adds another module's part, such as secrets, to a message on its way to an instance.
  using Decorator = std::function<void(InstanceId to, agent::v1::Assignments& assignments)>;

  AssignmentSender(Transaction& transaction, const Settings& settings, AgentHub& hub);

  void AddDecorator(Decorator decorator) { decorators_.push_back(std::move(decorator)); }

  // Sends the task again, or with no task all of them. It does nothing while the agent
  // is away, because the agent then gets everything when it returns.
  void Resend(InstanceId to, std::optional<TaskId> task);

  void AfterScheduling() override;
  absl::Time next_due() const override;

  void OnInstanceChanged(const Instance& instance);
  void OnTaskChanged(const Task& task, std::optional<TaskLifecycle> before);

 private:
  struct Recipient {
    uint64_t version = 0;  // The version of the last message that the agent was sent.
    bool send_all = false;
    bool is_queued = false;
    bool has_more = false;        // Its last message was a piece.
    bool awaits_request = false;  // It has not asked for the next.
    std::vector<TaskId> changed;
  };
  // How many of a cluster's hosts have been queued since a time.
  struct Pace {
    absl::Time since;
    int32_t hosts = 0;
  };

  void OnConnected(const Instance& instance, const agent::v1::Hello& hello);
  void Queue(InstanceId id, Recipient& recipient);
  // These return the cost of what they sent, in bytes.
  size_t SendTo(InstanceId id);
  size_t Send(const Instance& instance, Recipient& recipient);

  Transaction& transaction_;
  const State& state_;
  const absl::Duration delay_;
  AgentHub& hub_;
  std::vector<Decorator> decorators_;
  absl::flat_hash_map<InstanceId, Recipient> recipients_;
  absl::flat_hash_map<std::string, Pace> paces_;  // By cluster.
  std::deque<InstanceId> prompt_;
  std::deque<std::pair<absl::Time, InstanceId>> delayed_;
};

}  // namespace berth::agents
