#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "absl/time/time.h"
#include "agent/host/worker_pool.h"
#include "agent/limits/storage_meter.h"

namespace berth::agent {

// Measures the ephemeral storage of the host's tasks that have a limit, one after another on a
// worker's thread. It does nothing while there are none. Use it only on the agent's thread.
class StorageMonitor {
 public:
  class Subject {
   public:
    virtual TaskStorage Storage() const = 0;
    virtual void OnMeasured(int64_t bytes) = 0;

   protected:
    ~Subject() = default;
  };

  StorageMonitor(WorkerPool& workers, DockerClient& engine)
      : engine_(engine), timer_(workers.loop()), background_(workers) {}

  // `subject` must last until Remove is called.
  void Add(const std::string& task_id, Subject& subject);
  void Remove(const std::string& task_id) { subjects_.erase(task_id); }

  // Returns how long to wait after a round of measurements that has taken `busy`.
  static absl::Duration RestAfter(absl::Duration busy);

 private:
  struct Round;

  void Measure();
  void OnRound(const Round& round);

  DockerClient& engine_;
  std::map<std::string, Subject*> subjects_;  // By task id.
  bool is_running_ = false;                   // A round is under way, or the timer is set.
  Timer timer_;
  BackgroundWork background_;
};

}  // namespace berth::agent
