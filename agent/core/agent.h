#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/btree_map.h"
#include "agent/core/log_stream.h"
#include "agent/core/session.h"
#include "agent/core/task_set.h"

namespace berth::agent {

class ExecSessions;
class TailReaders;

// The agent's logic: keeps one host's tasks in step with the server. It has no thread, socket or
// file of its own, and given the same calls in the same order it does the same things.
class Agent final : private Session::Owner, private TaskSet::Owner {
 public:
  // What the agent has to tell whoever runs it. It must not be destroyed from inside a call.
  class Observer {
   public:
    virtual void OnWelcomed(const v1::Welcome& welcome) = 0;
    // After each connection that ends, and each attempt that fails.
    virtual void OnDisconnected(const absl::Status& why) = 0;
    // A status is on its way to the server.
    virtual void OnReported(const v1::TaskStatus& status) = 0;
    // The agent will do no more. OK means that it was deregistered, and has cleared the host.
    virtual void OnFinished(const absl::Status& result) = 0;
    // The server has answered AskForTags.
    virtual void OnTags(const v1::TagsAnswer& /*answer*/) {}

   protected:
    ~Observer() = default;
  };

  // Each must outlive the agent.
  struct Seams {
    Clock& clock;
    Link& link;
    Runtime& runtime;
    Store& store;
    Observer& observer;
  };

  struct Settings {
    // Fills in what a Hello says about the host: all but the instance, the store and the epoch.
    std::function<void(v1::Hello&)> describe_host;
    std::string boot_id;  // Differs after a reboot.
    Retention retention;
    bool keeps_output = true;  // If not, there is nothing amiss when a task's output is not found.
    uint64_t seed = 1;
  };

  // Takes up the saved tasks at once. `saved.instance` has its id.
  Agent(Seams seams, Settings settings, SavedState saved);
  ~Agent();

  // Connects, and stays connected.
  void GoOnline();
  // Hangs up, so that the server sends no work. The tasks are still looked after.
  void GoOffline();
  void ReportGpuFault(v1::GpuFault fault);
  // The host will be taken away at `time`. The server is told until it has acknowledged that.
  void ReportInterruption(absl::Time time);
  // All that the host still runs for earlier agents, whose records are gone. It is reported, and
  // stopped only on the server's order.
  void SetLeftovers(std::vector<v1::HeldTask> leftovers);
  // Which disk is too full for new work, in a phrase; or empty, when there is room again.
  void ReportDiskShortage(std::string shortage);
  // Removes the stopped tasks that are only kept for their output, and returns how many there were.
  size_t RemoveStoppedTasks() { return tasks_.RemoveRetained(); }

  // Null if the host does not have it. Good until control returns to the event loop.
  const Task* FindTask(absl::string_view id) { return tasks_.Find(id); }
  // Empty until this instance has been welcomed for the first time.
  const std::string& instance_arn() const { return instance_.instance_arn(); }
  // False if the server is away. Otherwise OnTags follows, unless the connection ends first.
  bool AskForTags(const std::string& task_id);

 private:
  void FillHello(v1::Hello& hello) override;
  absl::Status OnWelcome(const v1::ServerMessage& message) override;
  absl::Status OnMessage(v1::ServerMessage& message) override;
  void OnDisconnected(const absl::Status& why) override;
  void OnDismissed(const v1::Dismissal& dismissal) override;
  void OnWork() override;
  std::optional<v1::TaskTail> TakeTail(Task& task) override;
  void OnForget(const Task& task) override;

  absl::Status OnAssignments(v1::Assignments& assignments);
  void OnReportAck(const v1::ReportAck& ack);
  void OnLogOpen(const v1::LogOpen& open);
  void OnLogFlow(const v1::LogFlow& flow);
  void EndLogStream(uint64_t stream_id, std::string error);
  // Drops what belongs to the connection, which has ended.
  void DropStreams();

  // Does all that has become due. Running it once for many events is what merges their reports.
  void Work();
  void SendInventory();
  void SendReport();
  void SendLogs();

  enum class Standing : uint8_t { kMember, kDeregistered, kFinished };

  const Seams seams_;
  const std::function<void(v1::Hello&)> describe_host_;
  const bool keeps_output_;
  v1::SavedInstance instance_;
  Standing standing_ = Standing::kMember;
  Timer work_timer_;
  bool work_is_due_ = false;
  TaskSet tasks_;
  std::vector<v1::HeldTask> leftovers_;
  Session session_;
  std::string disk_shortage_;

  // These belong to one connection.
  std::optional<uint64_t> assignments_version_;  // Absent while a full set is awaited.
  uint64_t last_report_id_ = 0;
  bool report_in_flight_ = false;
  int faults_in_flight_ = 0;
  std::string disk_shortage_sent_;
  int64_t interruption_in_flight_ = 0;  // As SavedInstance has it.
  absl::btree_map<uint64_t, std::unique_ptr<LogStream>> log_streams_;
  std::unique_ptr<TailReaders> tails_;  // Null if none are kept.
  std::unique_ptr<ExecSessions> execs_;
};

}  // namespace berth::agent
