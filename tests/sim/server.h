#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "server/engine/engine.h"
#include "tests/sim/stage.h"
#include "tests/support/memory_store.h"

namespace berth::sim {

// The server's process: the real engine, with the simulator in place of its threads and its disk.
// No two turns have the same time, so a record that bears a turn's time was changed in that turn.
class Server final : private CommitLog {
 public:
  using Command = absl::AnyInvocable<void(Engine&)>;

  Server(Stage& stage, const std::string& config);

  void Start(InstanceDriver& driver);
  // Of the writes that are not yet synced, only the first few survive.
  void Crash(absl::Duration downtime);
  // The same, while one of its next few writes is on its way to the disk or has just got there.
  void CrashSoon(absl::Duration downtime);
  void Freeze(absl::Duration duration);
  void StallDisk(absl::Duration duration) { stalled_until_ = stage_.elapsed() + duration; }
  void StepClock(absl::Duration by);

  bool up() const { return engine_ != nullptr; }
  // Changes at each crash.
  int life() const { return life_; }
  // Dropped if the server is down. A heartbeat causes no turn, as in EngineThread.
  void Post(Command command, bool heartbeat = false);
  // Runs `look` in a turn of its own, as soon as the engine has nothing to do and all is synced.
  void WhenIdle(std::function<void(Call&)> look);

  // Requires that it is up.
  const State& state() const { return engine_->state(); }
  const Settings& settings() const { return settings_; }
  const MemoryStore& disk() const { return disk_; }
  absl::Time now() const { return clock_.Now(); }
  // The latest time that its clock has shown.
  absl::Time latest() const { return std::max(before_step_, now()); }
  absl::Duration last_commit() const { return last_commit_; }

  // After each turn that wrote something, and whether that was the first of a life.
  std::function<void(Call&, bool first)> on_commit;
  std::function<void()> on_crash;

 private:
  void Append(uint64_t epoch, uint64_t sequence, Batch batch) override;
  void Sync();
  void WakeIn(absl::Duration delay);
  void Run();
  void Turn();

  Stage& stage_;
  Settings settings_;
  WallClock clock_{stage_};
  MemoryStore disk_;
  InstanceDriver* driver_ = nullptr;
  std::unique_ptr<Engine> engine_;
  int life_ = 0;
  std::vector<Command> inbox_;
  std::vector<Command> heartbeats_;
  std::vector<std::function<void(Call&)>> looks_;
  agent::Timer wake_{clock_};
  agent::Timer sync_{clock_};
  absl::Duration wake_at_ = absl::InfiniteDuration();
  absl::Duration frozen_until_;
  absl::Duration stalled_until_;
  absl::Duration last_commit_;
  absl::Time before_step_;
  absl::Duration pause_;  // For which it has not listened, as far as its clock says.
  uint64_t appended_ = 0;
  uint64_t synced_ = 0;
  int turns_without_rest_ = 0;
  int writes_until_crash_ = 0;
  absl::Duration next_downtime_;
};

// Fills a message from the inside of a YAML map, which must be right for it.
void ParseYaml(const std::string& inside, google::protobuf::Message& message);

}  // namespace berth::sim
