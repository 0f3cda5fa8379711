#pragma once

#include <cstdint>
#include <string>

#include "absl/container/btree_set.h"
#include "model/transaction.h"
#include "server/modules/agents/agent_hub.h"

namespace berth::recovery {

// Counts the hosts that have ever joined each cluster, on the engine's thread.
//
// A backup cannot name the hosts that join after it. So agents keep the count too, and after a
// restore they show how many hosts the store should still expect. The count is sent to each agent
// that connects, and at each join to the cluster's oldest hosts, which any backup is likeliest to
// have.
class HostCensus {
 public:
  static constexpr int kWitnesses = 8;  // The hosts of a cluster that are told of each join.

  enum class Arrival {
    kKnown,
    kNew,
    kRejoined,  // It has been here before, but the backup that was restored lacks it.
  };

  HostCensus(Transaction& transaction, agents::AgentHub& hub)
      : transaction_(transaction), state_(transaction.state()), hub_(hub) {}

  void Start();
  // Call it for each agent that is welcomed.
  Arrival Count(const Instance& instance, const agent::v1::Hello& hello);
  // Call it once in each turn.
  void TellWitnesses();

 private:
  bool IsFromEarlierLoss(const Cluster& cluster, const agent::v1::StorePosition& seen) const;
  void NoteTestimony(const Cluster& cluster, uint64_t hosts_joined, bool rejoined);
  void Tell(const Cluster& cluster, const Instance& instance);

  Transaction& transaction_;
  const State& state_;
  agents::AgentHub& hub_;
  uint32_t last_counted_ = 0;           // An instance's ordinal.
  absl::btree_set<std::string> grown_;  // The clusters whose count has changed in this turn.
};

}  // namespace berth::recovery
