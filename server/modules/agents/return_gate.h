#pragma once

#include <deque>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "absl/time/time.h"
#include "model/transaction.h"
#include "server/engine/component.h"
#include "server/modules/agents/agent_hub.h"
#include "server/modules/joining/host_authenticator.h"
#include "server/rpc/stream.h"
#include "storage/store.h"

namespace berth::agents {

// Stands before the hub just after the server has started, so that nothing depends on which agent
// happens to dial first. It belongs to the engine's thread, and keeps two kinds of Hello waiting:
//
// - One from another seat than the instance's last. Its host has rebooted, or it has a copy of the
//   state folder. In the second case the original is about to return, and must get in first.
// - Any other, until every instance that is not lost has sent one, if a single server has started
//   with work to place. Its data folder may be an old copy, in which that work has yet to run, and
//   any one host may be the only one that can show it.
class ReturnGate final : public Component {
 public:
  // An agent dials at least every two seconds. RunTask waits longer than this for agents.
  static constexpr absl::Duration kLongestWait = absl::Seconds(3);
  static constexpr int kMaxPassedPerTurn = 200;

  ReturnGate(Transaction& transaction, const CommitLog& log,
             joining::HostAuthenticator& host_authenticator, AgentHub& hub);

  void Handle(StreamEvent event);

  absl::Status Start() override;
  void BeforeScheduling() override;
  absl::Time next_due() const override;

 private:
  bool is_open() const { return transaction_.now() >= opens_at_; }
  // A server that is paused after a restore already waits for its hosts.
  bool awaits_hosts() const { return !awaited_.empty() && !state_.scheduling_paused(); }
  // Returns the line in which the message has to wait, or null if it does not.
  std::deque<StreamPeerPtr>* LineFor(const StreamEvent& event);
  void PassFirstOf(std::deque<StreamPeerPtr>& line);
  void OnInstanceChanged(const Instance& instance);

  Transaction& transaction_;
  const State& state_;
  joining::HostAuthenticator& host_authenticator_;
  AgentHub& hub_;
  const bool is_replicated_;
  absl::Time opens_at_;
  absl::flat_hash_set<InstanceId> awaited_;
  // This has one Hello for each open stream that is in a line.
  absl::flat_hash_map<const StreamPeer*, StreamEvent> hellos_;
  std::deque<StreamPeerPtr> in_own_seat_;
  std::deque<StreamPeerPtr> in_other_seat_;
};

}  // namespace berth::agents
