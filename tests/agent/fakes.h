#pragma once

#include <deque>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "agent/core/link.h"
#include "agent/core/runtime.h"
#include "agent/core/store.h"
#include "agent/core/timer_queue.h"

// The agent's four seams, for tests. All of them outlive the agent, as a real host does.
namespace berth::agent {

class FakeClock final : public Clock {
 public:
  absl::Time Now() const override { return absl::FromUnixSeconds(1'800'000'000) + elapsed_; }
  TimerId Schedule(absl::Duration delay, std::function<void()> callback) override {
    return timers_.Add(elapsed_ + std::max(delay, absl::ZeroDuration()), std::move(callback));
  }
  void Cancel(TimerId id) override { timers_.Cancel(id); }

  void Advance(absl::Duration duration);

 private:
  absl::Duration elapsed_;
  TimerQueue timers_;
};

// Calls that take a millisecond each, and can be lost all at once in a crash.
class Later {
 public:
  explicit Later(Clock& clock) : clock_(clock) {}
  void Do(std::function<void()> action, absl::Duration delay = absl::Milliseconds(1)) {
    timers_.emplace_back(clock_).Set(delay, std::move(action));
  }
  void Forget() { timers_.clear(); }

 private:
  Clock& clock_;
  std::deque<Timer> timers_;
};

class FakeStore final : public Store {
 public:
  explicit FakeStore(Clock& clock) : writes(clock) { instance.set_instance_id("instance"); }

  void SaveInstance(const v1::SavedInstance& saved) override;
  void SaveTask(const TaskSpec& spec, const v1::TaskProgress& progress,
                std::function<void(const absl::Status&)> done) override;
  void EraseTask(const std::string& task_id) override;
  void RetireTask(const std::string& task_id, const std::string& outcome) override;
  void ReplaceLedger(const std::string& bytes) override;
  void EraseInstance() override;
  SavedState Load() const;

  Later writes;
  bool is_full = false;
  v1::SavedInstance instance;
  std::map<std::string, v1::SavedTask> tasks;
  std::string ledger;
};

// Containers are known as "TASK/NAME". The images "missing" and "slow" fail and hang, the command
// "broken" cannot start, and "stubborn" ignores the stop signal.
class FakeRuntime final : public Runtime {
 public:
  struct Container {
    ContainerSnapshot snapshot;
    std::string image;  // The digest of the image that it was created from.
    int starts = 0;
    std::string output;
    bool output_hangs = false;
    bool answers = false;
    std::function<void()> on_change;
    std::function<void()> on_answers;
    std::function<void()> on_output;
  };

  explicit FakeRuntime(Clock& clock) : clock_(clock), engine_(clock), hang_timer_(clock) {}

  std::unique_ptr<Sandbox> Open(std::shared_ptr<const TaskSpec> spec,
                                Sandbox::Observer& observer) override;
  std::unique_ptr<VolumeWatch> WatchVolumes(const v1::VolumeList& list,
                                            const VolumeWatch::OnReport& on_report) override;

  void Exit(const std::string& name, int code, bool out_of_memory = false);
  void SetHealth(const std::string& name, v1::Health health, const std::string& output = "");
  // The agent hears of an answer at once, and of a failure after kProbeFailureTime.
  void SetAnswering(const std::string& name, bool answers);
  void Print(const std::string& name, const std::string& text);
  void Delete(const std::string& name);
  // Gives the agent a reading of a task.
  void Measure(const std::string& task_id, const UsageReading& reading);
  bool IsRunning(const std::string& name) const;
  bool IsAnswering(const std::string& name) const;

  // While the engine hangs, calls and events wait. Containers go on running, exiting and answering.
  void HangEngine();
  void ResumeEngine();
  bool is_hung() const { return is_hung_; }
  // What `on_engine_problem` was last told.
  const std::string& engine_problem() const { return engine_problem_; }

  std::map<std::string, Container> containers;
  std::vector<std::string> history;  // Such as "start a/web" and "signal a/web".
  std::set<std::string> prepared;    // Tasks that have not been released.
  // What the image with each name is now. By default, that is the letters and digits of its name.
  std::map<std::string, std::string> tags;
  bool has_output = false;       // Whether the agent reads what containers print.
  bool has_registry = true;      // Otherwise images are the host's own builds, which it keeps.
  std::set<std::string> images;  // The digests of those that it has.
  std::string volume_problem;    // What is wrong with every named volume, if anything.
  absl::Status prepare_result;
  std::map<std::string, UsageReading> last_readings;  // By task, what its release finds.
  absl::Status start_failure;  // Unless this is OK, every start fails with it.
  // If set: hears of each container that starts, and says how long one takes to obey the signal.
  std::function<void(const TaskSpec&, const std::string& name)> on_start;
  std::function<absl::Duration(const TaskSpec&)> time_to_stop;
  // If set: says how long a probed container takes to answer, which may be for ever.
  std::function<absl::Duration(const TaskSpec&)> time_to_answer;
  // If set: hears that the engine hangs, after kEngineSilenceLimit, and an empty text when it
  // resumes.
  std::function<void(const std::string&)> on_engine_problem;

 private:
  class FakeSandbox;

  void SetEngineProblem(std::string problem);

  Clock& clock_;
  Later engine_;
  std::map<std::string, FakeSandbox*> sandboxes_;  // By task.
  bool is_hung_ = false;
  bool has_outage_ = false;
  std::string engine_problem_;
  Timer hang_timer_;
};

// The link, and behind it a server that does what the protocol asks and little more.
class FakeServer final : public Link {
 public:
  explicit FakeServer(Clock& clock) : clock_(clock), wire_(clock) {}

  void Open(Observer& observer) override;
  void Send(const v1::AgentMessage& message) override;
  void Close() override;

  // These change the desired set, and send a delta if there is a connection.
  // `extras` has any further fields of the assignment, such as its probes.
  void Assign(const std::string& task_id, const TaskDefinition& definition,
              const v1::Assignment& extras = {});
  void Stop(const std::string& task_id);

  // With the connection's store, epoch and generation, unless the message has a store of its own.
  void Deliver(v1::ServerMessage message);
  void Dismiss(v1::Dismissal::Reason reason);
  void HangUp();
  bool IsConnected() const { return observer_ != nullptr && welcomed_; }

  bool is_up = true;
  bool is_silent = false;
  bool acknowledges = true;
  // If set, the server has a log store, and this answers each batch.
  std::function<v1::LogAck(const v1::LogBatch&)> on_logs;
  std::string store_id = "store";
  uint64_t epoch = 1;
  uint64_t version = 0;

  std::vector<absl::Time> dials;
  std::vector<v1::Hello> hellos;
  std::vector<v1::Report> reports;
  std::vector<v1::LogData> log_data;
  std::vector<v1::Inventory> inventories;
  v1::Heartbeat last_heartbeat;
  int resyncs = 0;
  std::map<std::string, v1::TaskStatus> statuses;

 private:
  struct Desired {
    TaskDefinition definition;
    v1::Assignment extras;
    bool stop = false;
  };

  void Receive(const v1::AgentMessage& message);
  void Record(const v1::Report& report);
  void SendAssignments(const std::string& only_task_id);

  Clock& clock_;
  Later wire_;
  Observer* observer_ = nullptr;
  bool welcomed_ = false;
  uint64_t generation_ = 0;
  std::map<std::string, Desired> desired_;
};

}  // namespace berth::agent
