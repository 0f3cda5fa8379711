#pragma once

#include <absl/container/flat_hash_set.h>

#include <memory>
#include <string>

#include "model/transaction.h"
#include "scheduler/core/cluster_rotation.h"
#include "scheduler/daemons/host_controller.h"
#include "scheduler/placement/placers.h"
#include "scheduler/scaling/scaler.h"
#include "scheduler/services/service_controller.h"
#include "scheduler/services/service_tracker.h"
#include "scheduler/status/obstacle_announcer.h"
#include "scheduler/tasks/admission_queue.h"
#include "scheduler/tasks/task_deadlines.h"

namespace berth {

class JobController;

// The scheduling loop. It only makes decisions: it has no clock, thread, socket or disk, and the
// engine runs it in slices between API calls. A change to the state only marks keys for the next
// slice, so the cost of a slice depends on what has changed and not on the size of the cluster.
class Scheduler {
 public:
  // The work of one slice, in the units of scheduler/core/budget.h. It takes up to 3 ms.
  // A call waits for about three turns: one to be taken, its own, and one to be answered.
  static constexpr int32_t kSliceBudget = 128;

  Scheduler(Transaction& transaction, Random& random, absl::Duration job_lost_grace);
  ~Scheduler();

  // Builds the indexes from the loaded state, and marks every key as due.
  absl::Status Start();

  // While `disk_is_behind`, clusters that have much to do wait, since whatever they wrote would
  // delay the replies of all.
  void RunSlice(bool disk_is_behind);

  // Returns when RunSlice will next have work, if nothing changes before then.
  absl::Time next_work() const;

  Placers& placers() { return placers_; }
  AdmissionQueue& admissions() { return admissions_; }
  const AdmissionQueue& admissions() const { return admissions_; }
  ServiceTracker& service_tracker() { return tracker_; }
  const ServiceTracker& service_tracker() const { return tracker_; }
  Scaler& scaler() { return scaler_; }
  JobController& jobs() { return *jobs_; }  // scheduler/jobs/job_controller.h

 private:
  // Returns when the cluster next has work.
  absl::Time Serve(const std::string& cluster, int32_t& budget);

  Transaction& transaction_;
  ClusterRotation rotation_;
  Placers placers_;
  AdmissionQueue admissions_{transaction_, rotation_, placers_};
  TaskDeadlines deadlines_{transaction_, rotation_, placers_};
  ServiceTracker tracker_{transaction_, rotation_};
  HostController hosts_{transaction_, rotation_, placers_, tracker_};
  ServiceController services_{transaction_, placers_, tracker_};
  ObstacleAnnouncer announcer_{transaction_, placers_, tracker_, hosts_};
  Scaler scaler_;
  std::unique_ptr<JobController> jobs_;
  absl::flat_hash_set<std::string> services_first_;  // The clusters whose services last went first.
};

}  // namespace berth
