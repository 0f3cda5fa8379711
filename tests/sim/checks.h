#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "berth/v1/job.pb.h"
#include "tests/sim/sim_cluster.h"
#include "tests/support/placement_oracle.h"

// The checks of the eight invariants. A check that takes a Call runs when the engine is idle and
// its disk is synced. The others run after each commit.
namespace berth::sim {

// Checks durability and bookings (invariants 1 and 2): the hosts run no task that is not booked,
// and the indexes equal those rebuilt from the disk. Client checks the answers.
class BookingCheck {
 public:
  explicit BookingCheck(SimCluster& sim) : sim_(sim), context_(sim.context) {}

  void OnCommit(const State& state, absl::Time now);
  void Audit(Call& call);

 private:
  void AuditContainer(Call& call, const Execution& execution);
  void AuditServiceTasks(Call& call, const Service& service);

  SimCluster& sim_;
  Context& context_;
};

// Checks the order of daemons and jobs, and the minimum health of services (invariant 3).
class OrderCheck {
 public:
  explicit OrderCheck(SimCluster& sim) : sim_(sim), context_(sim.context) {}

  void OnCommit(const State& state, absl::Time now, bool first);
  // Checks that jobs ran in the order of their dependencies. One call at the end of a run is
  // enough.
  void AuditJobs(Call& call);

 private:
  const ServiceSpec& SpecOf(const std::string& service) const;
  bool WasReady(const Task& task) const;
  bool HasReadyCopy(const Instance& instance, const std::string& daemon) const;
  void WatchGate(const Cluster& cluster, const Instance& instance);
  void CheckStart(const Cluster& cluster, const Instance& instance, const Task& task);
  void CheckStop(const Cluster& cluster, const Instance& instance, const Task& task);
  void CheckDoesNotAnswer(const Task& task);
  void CheckDaemonStop(const Instance& instance, const Task& task);
  void CheckHealth(const Cluster& cluster, const Service& service, const Task& stopped);

  SimCluster& sim_;
  Context& context_;
  absl::Time now_;

  // The instances whose daemons have been up since they joined or were last drained.
  std::set<InstanceId> open_;
};

// Checks that no machine is terminated while it has work, and that none is leaked (invariant 4).
class MachineCheck {
 public:
  explicit MachineCheck(SimCluster& sim);

  void OnCommit(const State& state);
  void Audit(Call& call);
  // Describes a machine that should not exist in a settled cluster. Returns "" if there is none.
  std::string Leak(Call& call, bool final);

 private:
  // A task that was running on a machine when the machine was terminated.
  struct KilledTask {
    TaskId task;
    std::string machine;
    bool excused = false;
    // The ordinal of the last start or stop that the server had decided on by then.
    uint64_t last_ordinal = 0;
    size_t restores = 0;  // How many there had been by then.
  };

  SimCluster& sim_;
  Context& context_;
  std::set<InstanceId> unstoppable_;  // These are lost, or their engines hang.
  uint64_t last_ordinal_ = 0;
  std::vector<KilledTask> killed_;
};

// Checks, each time that a container starts, that its work has not run before (invariant 6).
class OnceCheck {
 public:
  explicit OnceCheck(SimCluster& sim);

 private:
  void OnStart(const Execution& execution, bool again);
  bool MayRepeatAfterRestore(const std::string& work, const Execution& earlier,
                             const Execution& later);
  void CheckRepeat(const Execution& earlier, const Execution& later);
  bool HasSucceeded(const Execution& execution);

  SimCluster& sim_;
  Context& context_;
};

// Checks that broken hosts are told from sound ones, and keep no work from running (invariant 7).
class HostCheck {
 public:
  explicit HostCheck(SimCluster& sim) : sim_(sim), context_(sim.context) {}

  void OnCommit(const State& state, absl::Time now);
  // Describes work that a broken host keeps from a sound one. Returns "" if there is none.
  std::string HeldUpWork(const State& state);
  // Checks that no job has failed for want of a start that a sound host could have given it.
  void AuditJobs(Call& call);

 private:
  struct JobTask {
    Requirements needs;
    int nodes = 1;  // Its job needs this many hosts.
  };

  void CheckImpairment(const Instance& instance);
  void FollowJobTasks(const State& state, absl::Time now);
  int SoundHostsFor(const State& state, const Requirements& needs, bool after_finite_work);
  std::string HeldUpService(const State& state, const Service& service);

  SimCluster& sim_;
  Context& context_;
  std::set<InstanceId> set_aside_;
  std::map<TaskId, JobTask> job_tasks_;  // These are the live ones.
  // The job tasks that a broken host did not start, while a sound host could have run them.
  std::set<TaskId> misplaced_;
};

// Checks that no task that does not answer is an endpoint (invariant 8).
void CheckEndpoints(SimCluster& sim);

// Checks the part of invariant 5 that holds at all times: all waiting work has a true explanation.
void AuditWaits(SimCluster& sim, Call& call);

// Returns why the cluster has not converged (invariant 5), or an empty string if it has.
std::string Unsettled(SimCluster& sim, Call& call);

Requirements RequirementsOf(const store::v1::Launch& launch);

// Returns an empty description if there is no such job.
v1::JobDetail DescribeJob(Call& call, const std::string& id);

// Returns whether a daemon belongs on the instance.
bool Matches(const ServiceSpec& daemon, const Instance& instance);

}  // namespace berth::sim
