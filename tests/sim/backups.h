#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "tests/sim/client.h"
#include "tests/sim/host_history.h"
#include "tests/sim/server.h"

namespace berth::sim {

struct SimCluster;

// Backs up a single server, and restores it. A restore takes away exactly what was acknowledged
// after the backup, so the users' memory goes back with the store, and the hosts' does not.
class Backups {
 public:
  explicit Backups(SimCluster& sim) : sim_(sim) {}

  // Sometimes takes a backup, if the seed has restores.
  void MaybeTake();
  // Shuts the server down, and starts it from the latest backup in the way that `fault` names.
  void Restore(Fault fault, absl::Duration downtime);

  size_t restores() const { return restores_.size(); }
  // Returns whether there has been a restore since the task was assigned.
  bool RestoredSince(const Execution& execution) const {
    return !restores_.empty() && execution.assigned_at <= restores_.back().at;
  }
  // Returns whether a restore has lost the execution, and no host showed in time that anything was
  // missing.
  bool LeftNoTrace(const Execution& execution) const;
  // Notes the machines that a restored server will adopt only if they join.
  void OnCommit(const State& state);
  // Returns whether a restored backup lacked the machine, or had it as one that had yet to join.
  bool ForgotMachine(const std::string& id) const { return forgotten_machines_.contains(id); }

 private:
  struct Backup {
    Server::Copy copy;
    absl::Time taken_at;
    absl::Duration elapsed;  // The true time at which it was taken.
    Client::Memory answers;
    std::map<std::string, int> jobs;
  };

  struct PastRestore {
    absl::Duration at;
    bool by_hand = false;
    uint64_t commit = 0;
    bool clock_was_set_back = false;
    std::set<InstanceId> instances;
    std::set<InstanceId> awaited;  // Those of them that were not lost.
  };

  bool LeftNoTrace(const Execution& execution, const PastRestore& restore) const;
  void StartWhenDriversAreDone(Fault fault);
  void NoteWhatWasForgotten(Call& call);

  SimCluster& sim_;
  std::optional<Backup> latest_;
  std::vector<PastRestore> restores_;
  std::set<std::string> forgotten_machines_;
};

}  // namespace berth::sim
