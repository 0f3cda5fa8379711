#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "agent/core/clock.h"
#include "agent/core/usage_reading.h"
#include "agent/gpu/gpu_driver.h"
#include "agent/host/worker_pool.h"
#include "agent/limits/cgroup_setup.h"
#include "agent/usage/task_counters.h"

namespace berth::agent {

// Takes a reading of all the host's running tasks each kUsageInterval, in one round on a worker's
// thread. The GPUs are read on another, so that a driver that hangs holds up only their figures.
// Use it only on the agent's thread.
class UsageMonitor {
 public:
  class Subject {
   public:
    virtual MeasuredTask ToMeasure() const = 0;
    virtual void OnReading(UsageReading reading) = 0;

   protected:
    ~Subject() = default;
  };

  // `cgroups` and `gpu_driver`, which may be null, must outlive the workers.
  UsageMonitor(WorkerPool& workers, const CgroupSetup& cgroups, const GpuDriver* gpu_driver);

  // `subject` must last until Remove is called.
  void Add(const std::string& task_id, Subject& subject);
  void Remove(const std::string& task_id) { subjects_.erase(task_id); }

  // Returns the latest reading of each GPU, or none once those are too old.
  std::vector<GpuReading> gpus() const;

 private:
  using Round = std::map<std::string, UsageReading>;  // By task id.

  void BeginRound();
  void OnRound(const Round& round);

  const CgroupSetup& cgroups_;
  std::map<std::string, Subject*> subjects_;  // By task id.
  bool is_running_ = false;                   // A round is under way, or the timer is set.
  std::vector<GpuReading> gpus_;
  absl::Duration gpus_read_at_;
  Timer timer_;
  BackgroundWork background_;
};

}  // namespace berth::agent
