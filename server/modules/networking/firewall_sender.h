#pragma once

#include <map>
#include <set>
#include <string>

#include "model/transaction.h"
#include "server/engine/component.h"
#include "server/modules/agents/agent_hub.h"
#include "server/modules/networking/memberships.h"

namespace berth::networking {

// Sends each agent the rules of the groups that it watches, and the sets of addresses that those
// name: whole at first, and then only what changes. It runs on the engine's thread.
class FirewallSender final : public Component {
 public:
  // Changes of membership are gathered for this long, so that a burst of tasks costs each host few
  // messages. No container starts as fast, so hosts still know a task before its first packet.
  static constexpr absl::Duration kGatherTime = absl::Milliseconds(50);

  FirewallSender(Transaction& transaction, agents::AgentHub& hub, Memberships& memberships);

  void AfterScheduling() override;
  absl::Time next_due() const override;

 private:
  // What one agent has asked for and has been sent, on its present link.
  struct Watcher {
    uint64_t watch_id = 0;
    bool is_answered = false;
    bool watches_cluster = false;
    std::string cluster;
    std::map<std::string, bool> groups;  // Whether each one's rules have been sent.
    std::set<SetKey> sets;
  };

  void OnWatch(const Instance& from, const agent::v1::FirewallWatch& watch);
  void OnConnected(const Instance& instance, const agent::v1::Hello& hello);
  void OnDisconnected(InstanceId id) { watchers_.erase(id); }
  void OnGroupChanged(const std::string& id);
  void OnConfigChanged();
  std::set<SetKey> SetsNeededBy(const Watcher& watcher) const;
  void AddAnswer(Watcher& watcher, agent::v1::FirewallUpdate& update) const;
  void AddChanges(const Watcher& watcher, const Memberships::Changes& changes,
                  agent::v1::FirewallUpdate& update) const;

  const Transaction& transaction_;
  const State& state_;
  agents::AgentHub& hub_;
  Memberships& memberships_;
  std::map<InstanceId, Watcher> watchers_;
  bool owes_answers_ = false;
  absl::Time gather_until_ = absl::InfinitePast();
};

}  // namespace berth::networking
