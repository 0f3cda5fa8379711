#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "agent/core/clock.h"
#include "agent/network/firewall_ruleset.h"
#include "berth/agent/v1/messages.pb.h"

namespace berth::agent {

// Enforces the security groups of this host's awsvpc tasks. It asks the server for the rules that
// the tasks need, and keeps one nftables table up to date with the answers. Use it on the agent's
// thread.
//
// The table outlives the agent. A new Firewall leaves it alone until the server has answered, and
// then replaces it. So every task that still has its network must be added by then.
class Firewall {
 public:
  using Done = std::function<void(const absl::Status&)>;

  // How often the table is checked for, since reloading the host's own firewall can flush it.
  static constexpr absl::Duration kCheckInterval = absl::Seconds(5);
  // A group is still watched for this long after its last task, which is likely to be replaced.
  static constexpr absl::Duration kLingerTime = absl::Minutes(5);

  struct Dependencies {
    Clock& clock;
    // Sends a watch to the server, or drops it if there is no link.
    std::function<void(const v1::FirewallWatch&)> send_watch;
    // Runs a script as one transaction. It calls back later, unless the Firewall is destroyed
    // first.
    std::function<void(FirewallRuleset::Script, Done)> run_script;
    // Whether a task's packets might not pass through this host's network stack.
    std::function<bool(const v1::Interface&)> may_bypass_host;
  };

  // Keeps one task filtered. Destroy it once the task's network is gone, and before the Firewall.
  // The kernel is only changed by a later turn of the event loop, so an agent that is shutting down
  // can destroy its entries, and leave its tasks filtered.
  class Entry {
   public:
    Entry(Firewall& firewall, uint64_t key) : firewall_(firewall), key_(key) {}
    Entry(const Entry&) = delete;
    ~Entry() { firewall_.Remove(key_); }

   private:
    Firewall& firewall_;
    const uint64_t key_;
  };

  Firewall(FirewallSettings settings, Dependencies dependencies);
  Firewall(const Firewall&) = delete;

  // Begins to filter a task. `on_ready` is told once that the task's rules are in the kernel, or
  // why they cannot be. It is never called from inside Add or after the entry is destroyed, and may
  // be null. It can wait for as long as the server is away.
  [[nodiscard]] std::unique_ptr<Entry> Add(const v1::Interface& interface, Done on_ready);
  // Call it after each Welcome, once `send_watch` can send.
  void OnWelcomed();
  void OnUpdate(const v1::FirewallUpdate& update);

 private:
  struct Task {
    Ipv4 address = 0;
    std::vector<std::string> groups;
    bool may_bypass_host = false;
    Done on_ready;
  };

  struct Watched {
    uint64_t since = 0;  // The id of the first watch on this link that asked for it.
    absl::Time needed_at;
  };

  void Remove(uint64_t key);
  void SendWatch();
  bool HasRulesOf(const Task& task) const;
  void WriteSoon();
  void Write();
  void OnWritten(const std::vector<uint64_t>& keys, bool was_everything,
                 const absl::Status& result);
  void CheckEarlierTable();
  void Check();

  const Dependencies dependencies_;
  FirewallRuleset ruleset_;
  std::map<uint64_t, Task> tasks_;
  uint64_t last_key_ = 0;
  std::map<std::string, Watched> watched_;  // By group. The empty name stands for having none.
  uint64_t last_watch_ = 0;
  uint64_t sent_watch_ = 0;
  uint64_t answered_watch_ = 0;
  bool knows_rules_ = false;  // The server has once answered all that was asked.
  bool has_table_ = false;    // The kernel has all that was taken from the ruleset.
  bool is_writing_ = false;
  Timer write_timer_;
  Timer check_timer_;
};

}  // namespace berth::agent
