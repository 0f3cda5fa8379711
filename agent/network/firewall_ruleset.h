#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/container/btree_set.h"
#include "base/ipv4.h"
#include "berth/agent/v1/firewall.pb.h"

namespace berth::agent {

struct FirewallSettings {
  std::string table;               // The name of an nftables table that no other agent uses.
  std::vector<Ipv4> name_servers;  // As in a VPC, no rule keeps a task from these.
  std::string metadata_endpoint;   // Nor from this IP:PORT. It is empty if there is none.
  bool blocks_cloud_metadata = true;
};

// What one host's nftables table should hold, and the script that gets it there. It does no I/O.
//
// A new connection is checked twice: against the chain of the task that opens it, and against the
// chain of the task that takes it. A map finds each chain by the task's address. That chain jumps
// to one for each of the task's groups, and drops what none of them accepts. A rule that names a
// group matches a set of addresses. So a task that comes or goes elsewhere costs one element, and a
// changed rule costs the chains of its own group.
class FirewallRuleset {
 public:
  struct Task {
    Ipv4 gateway = 0;  // The host's address, as the task sees it.
    std::vector<std::string> groups;
  };

  struct Script {
    std::string text;  // This is empty if nothing has changed.
    std::vector<Ipv4> new_tasks;
  };

  explicit FirewallRuleset(FirewallSettings settings) : settings_(std::move(settings)) {}

  void PutTask(Ipv4 address, Task task);
  void EraseTask(Ipv4 address);
  void Apply(const v1::FirewallUpdate& update);
  // Forgets the other groups, and the sets that only they needed. `groups` must have every task's.
  void KeepOnly(const std::set<std::string>& groups);
  // Whether a task with these groups may do all that a task with none may.
  bool AllowsTheDefault(const std::vector<std::string>& groups) const;

  // Returns what has changed since either of these two was last called.
  Script TakeChanges();
  // Returns a script that replaces the table, whether or not it exists.
  Script TakeEverything();
  // Returns a script that changes nothing, and fails if the table has gone.
  std::string CheckScript() const;

 private:
  struct AddressSet {
    absl::btree_set<Ipv4> from_server;
    bool is_new = true;             // The kernel's copy has to be written whole.
    absl::btree_set<Ipv4> changed;  // Otherwise only these are written.
  };
  class Writer;

  void NoteTaskChanged(Ipv4 address, Ipv4 gateway);
  bool HasLocally(const std::string& set, Ipv4 address) const;
  void WriteSet(Writer& writer, const std::string& name, AddressSet& set) const;

  const FirewallSettings settings_;
  std::map<Ipv4, Task> tasks_;
  std::map<std::string, v1::GroupRules> groups_;
  std::map<std::string, AddressSet> sets_;
  std::vector<std::string> subnets_;

  std::set<Ipv4> changed_tasks_;
  std::set<std::string> changed_groups_;
  std::set<std::string> erased_sets_;
  bool subnets_changed_ = false;
};

// Returns a script that takes addresses away from the table of another agent on this host. That
// agent may be gone for good, and its rules would otherwise go on filtering the next task to have
// one of them.
std::string ClaimScript(const std::string& table, const std::vector<Ipv4>& addresses);

// Returns a script that keeps the containers on `bridge` from a cloud's metadata service.
std::string MetadataGuardScript(const std::string& bridge);

}  // namespace berth::agent
