#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "scheduler/scheduler.h"
#include "server/modules/agents/agent_hub.h"
#include "server/modules/secrets/secret_store.h"

namespace berth::images {

// Has agents pull images before their tasks are placed: for a deployment whose old task must stop
// first, and for the work that a machine was launched for, while that machine's daemons start. It
// runs on the engine's thread.
class Prefetcher final : public Component {
 public:
  Prefetcher(Transaction& transaction, Scheduler& scheduler, agents::AgentHub& hub,
             const secrets::SecretStore& secrets);

  void AfterScheduling() override;

 private:
  void OnWanted(const Service& service, const Instance& instance);
  void OnConnected(const Instance& instance, const agent::v1::Hello& hello);
  void OnAnswer(const Instance& from, const agent::v1::PrefetchSubject& subject);
  void OnInstanceChanged(const Instance& instance);
  void SendForService(const Service& service, const Instance& instance);
  void SendForMachine(const Instance& instance);
  void AddImages(const TaskTemplate& tasks, agent::v1::Prefetch& out) const;

  const State& state_;
  Scheduler& scheduler_;
  agents::AgentHub& hub_;
  const secrets::SecretStore& secrets_;
  std::map<InstanceId, std::set<std::string>> unanswered_;  // The services that each was asked for.
  std::vector<InstanceId> arrivals_;  // The machines that have connected in this turn.
};

}  // namespace berth::images
