#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "agent/core/found_task.h"
#include "agent/core/log_shipper.h"
#include "agent/core/outcome_ledger.h"
#include "agent/core/server_session.h"
#include "agent/core/task_set.h"

namespace berth::agent {

class ExecSessions;

// Keeps one host's tasks in step with the server. It has no thread, socket or file of its own, and
// it is deterministic: the same calls in the same order have the same effects.
class Agent final : private ServerSession::Owner, private TaskSet::Owner {
 public:
  // Receives the agent's events. A callback must not destroy the agent.
  class Observer {
   public:
    virtual void OnWelcomed(const v1::Welcome& welcome) = 0;
    // Called after each connection that ends, and after each attempt to connect that fails.
    virtual void OnDisconnected(const absl::Status& why) = 0;
    // Called for each task status that is sent to the server.
    virtual void OnReported(const v1::TaskStatus& status) = 0;
    // Called when the agent stops working. OK means that its instance was deregistered and its
    // tasks have been removed from the host. ABORTED means that the instance is another agent's:
    // call Identify again, and make a new agent.
    virtual void OnFinished(const absl::Status& result) = 0;
    // The server has answered AskForTags.
    virtual void OnTags(const v1::TagsAnswer& /*answer*/) {}
    // The server has answered WatchFirewall, or what was watched has changed.
    virtual void OnFirewallUpdate(const v1::FirewallUpdate& /*update*/) {}

   protected:
    ~Observer() = default;
  };

  // The agent's interfaces to the outside world. Each must outlive the agent.
  struct Environment {
    Clock& clock;
    Link& link;
    Runtime& runtime;
    Store& store;
    Observer& observer;
  };

  struct Settings {
    // Fills in the fields of a Hello that describe the host, which are all except those of the
    // instance, the store and the epoch.
    std::function<void(v1::Hello&)> describe_host;
    std::string boot_id;  // Changes when the host reboots.
    Retention retention;
    uint64_t seed = 1;
    // The tasks that have containers on the host. Those that have no record are adopted.
    std::vector<FoundTask> found;
  };

  // Resumes the saved tasks immediately. `saved.instance` must have an id.
  Agent(Environment env, Settings settings, SavedState saved);
  ~Agent();

  // Connects to the server, and reconnects whenever the connection ends.
  void GoOnline();
  // Disconnects, so that the server sends no more work. The agent still supervises its tasks.
  void GoOffline();
  void ReportGpuFault(v1::GpuFault fault);
  // Reports that the host will be taken away at `time`, until the server acknowledges it.
  void ReportInterruption(absl::Time time);
  // Sets the tasks that earlier agents started on this host, and whose records are gone. The agent
  // reports them, and stops one only when the server orders that.
  void SetLeftovers(std::vector<v1::HeldTask> leftovers);
  // `shortage` says which disk is too full for new work. It is empty when there is room again.
  void ReportDiskShortage(std::string shortage);
  // `problem` says why the container engine cannot be used. It is empty when it answers again.
  void ReportEngineProblem(std::string problem);
  // Removes the stopped tasks that are only kept for their output, and returns how many there were.
  size_t RemoveStoppedTasks() { return tasks_.RemoveRetained(); }

  // Returns null if the host does not have the task. The pointer is valid until control returns to
  // the event loop.
  const Task* FindTask(absl::string_view id) { return tasks_.Find(id); }
  // Returns an empty string until the server has welcomed this instance for the first time.
  const std::string& instance_arn() const { return instance_.instance_arn(); }
  // Asks the server for a task's tags, and returns false if there is no connection. The answer
  // comes through OnTags, unless the connection ends first.
  bool AskForTags(const std::string& task_id);
  // Does nothing if there is no connection. A watch lasts as long as its connection.
  void WatchFirewall(const v1::FirewallWatch& watch);

 private:
  void FillHello(v1::Hello& hello) override;
  void FillHeartbeat(v1::Heartbeat& heartbeat) override { tasks_.FillHeartbeat(heartbeat); }
  absl::Status OnWelcome(const v1::ServerMessage& message) override;
  absl::Status OnMessage(v1::ServerMessage& message) override;
  void OnDisconnected(const absl::Status& why) override;
  void OnDismissed(const v1::Dismissal& dismissal) override;
  void OnWork() override;
  void OnAdvanced(Task& task) override { logs_.Follow(task); }
  bool DelaysReport(const Task& task) const override { return logs_.DelaysReport(task); }
  bool DelaysRemoval(const Task& task) const override { return logs_.DelaysRemoval(task); }
  void OnForget(const Task& task) override;

  absl::Status OnAssignments(v1::Assignments& assignments);
  void OnReportAck(const v1::ReportAck& ack);
  void OnPrefetch(const v1::Prefetch& request);
  void OnVolumeList(const v1::VolumeList& list);
  void SaveInstance();
  // Saves the highest commit number seen, if it has risen. Most messages only raise it in memory,
  // and those that change what the host runs or may forget also save it.
  void SaveCommit();
  void RefuseLogOpen(const v1::LogOpen& open);
  // Drops the exec sessions and the volume watch of an ended connection.
  void DropStreams();

  // Advances the tasks and sends what is waiting. It runs once for many events, so that their
  // changes share one report.
  void Work();
  void SendInventory();
  void SendReport();
  void SendLogs();

  enum class Lifecycle : uint8_t { kActive, kDeregistered, kFinished };

  const Environment env_;
  const std::function<void(v1::Hello&)> describe_host_;
  v1::SavedInstance instance_;
  uint64_t saved_commit_ = instance_.commit();
  Lifecycle lifecycle_ = Lifecycle::kActive;
  Timer work_timer_;
  bool work_is_due_ = false;
  OutcomeLedger ledger_;
  TaskSet tasks_;
  LogShipper logs_;
  std::vector<v1::HeldTask> leftovers_;
  ServerSession session_;
  std::string disk_shortage_;
  std::string engine_problem_;

  // The remaining members describe the current connection.
  // Absent while the agent waits for a full set of assignments.
  std::optional<uint64_t> assignments_version_;
  int64_t outcomes_since_ = 0;  // As in the last InventoryRequest.
  bool owes_inventory_ = false;
  uint64_t last_report_id_ = 0;
  bool report_in_flight_ = false;
  int faults_in_flight_ = 0;
  std::string disk_shortage_sent_;
  std::string engine_problem_sent_;
  bool unstored_output_sent_ = false;
  int64_t interruption_in_flight_ = 0;  // The `interrupt_at` in the unacknowledged report.
  std::unique_ptr<ExecSessions> execs_;
  std::unique_ptr<VolumeWatch> volume_watch_;
};

}  // namespace berth::agent
