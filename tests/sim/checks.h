#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "tests/sim/cast.h"

// The five checks. Those that take a Call run when the engine is idle and its disk is synced, and
// the others after each commit.
namespace berth::sim {

// Checks 1 and 2, but for the clients' own facts: the hosts run nothing twice, and nothing that is
// not booked; and the indexes equal those rebuilt from the disk.
class BookCheck {
 public:
  explicit BookCheck(Cast& cast);

  void OnCommit(const State& state, absl::Time now);
  void Audit(Call& call);

 private:
  void AuditRoster(Call& call, const Service& service);

  Cast& cast_;
  Stage& stage_;
  std::set<TaskId> started_;
};

// Check 3.
class OrderCheck {
 public:
  explicit OrderCheck(Cast& cast) : cast_(cast), stage_(cast.stage) {}

  void OnCommit(const State& state, absl::Time now, bool first);
  // Jobs ran in the order of their dependencies. Once is enough, at the end.
  void AuditJobs(Call& call);

 private:
  const Intent& IntentOf(const std::string& service) const;
  bool WasReady(const Task& task) const;
  bool HasReadyCopy(const Instance& instance, const std::string& daemon) const;
  void WatchGate(const Cluster& cluster, const Instance& instance);
  void CheckStart(const Cluster& cluster, const Instance& instance, const Task& task);
  void CheckStop(const Cluster& cluster, const Instance& instance, const Task& task);
  void CheckDaemonStop(const Instance& instance, const Task& task);
  void CheckHealth(const Cluster& cluster, const Service& service, const Task& stopped);

  Cast& cast_;
  Stage& stage_;
  absl::Time now_;
  absl::Time latest_;          // That the server's clock has shown.
  std::set<InstanceId> open_;  // Their daemons have been up since they joined, or were drained.
};

// Check 4.
class MachineCheck {
 public:
  explicit MachineCheck(Cast& cast);

  void OnCommit(const State& state);
  void Audit(Call& call);
  // A machine that should not be there in a cluster at rest; empty if there is none.
  std::string Leak(Call& call, bool final);

 private:
  // Work that was running on a machine as it was terminated.
  struct Casualty {
    TaskId task;
    std::string machine;
    bool excused = false;
    uint64_t last_ordinal = 0;  // Of the starts and stops that the server had decided on by then.
  };

  Cast& cast_;
  Stage& stage_;
  std::set<InstanceId> lost_;
  uint64_t last_ordinal_ = 0;
  std::vector<Casualty> casualties_;
};

// Check 5, as far as it holds at all times: all that waits has a true explanation. Returns whether
// any of it is only kept from room that is held for other work.
bool AuditWaits(Cast& cast, Call& call);

// Check 5: why the cluster has not converged; empty if it has.
std::string Unsettled(Cast& cast, Call& call);

// Whether a daemon belongs on the instance.
bool Matches(const Intent& daemon, const Instance& instance);

}  // namespace berth::sim
