#pragma once

#include "model/transaction.h"
#include "server/engine/component.h"
#include "server/modules/agents/agent_hub.h"
#include "server/modules/agents/assignment_sender.h"

namespace berth::volumes {

// Keeps each instance's `volumes` in step with the config and with its agent's reports, on the
// engine's thread. Placement reads them from there.
class VolumeTracker final : public Component {
 public:
  VolumeTracker(Transaction& transaction, agents::AgentHub& hub, agents::AssignmentSender& sender);

  void BeforeScheduling() override;

 private:
  void OnConfigChanged() { config_changed_ = true; }
  void OnConnected(const Instance& instance, const agent::v1::Hello& hello);
  void SendList(const Instance& instance);
  // Stores those of `states` that are about the cluster's volumes as the config now has them.
  void Keep(const Instance& instance, std::vector<agent::v1::VolumeState> states);
  void AddMounts(agent::v1::Assignments& assignments) const;

  Transaction& transaction_;
  const State& state_;
  agents::AgentHub& hub_;
  bool config_changed_ = true;  // It may also have changed while no server ran.
};

}  // namespace berth::volumes
