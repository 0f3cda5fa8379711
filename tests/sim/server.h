#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "server/engine/engine.h"
#include "tests/sim/stage.h"
#include "tests/support/memory_disk.h"

namespace berth::sim {

class Replicas;

// The control plane: one server on its disk, or three on etcd. Each run of an engine is a life,
// with a number of its own. What names no life is about the latest, but an earlier one goes on
// until it finds that it no longer leads.
class Server final {
 public:
  using Command = absl::AnyInvocable<void(Engine&)>;

  Server(Stage& stage, const std::string& config);
  ~Server();

  void Start(InstanceDriver& driver);
  // Of the writes that are not yet synced, only the first few survive.
  void Crash(absl::Duration downtime);
  // The same, while one of its next few writes is on its way to the disk or has just got there.
  void CrashSoon(absl::Duration downtime);
  void Freeze(absl::Duration duration);
  void StallDisk(absl::Duration duration) { stalled_until_ = stage_.elapsed() + duration; }
  void StepClock(absl::Duration by);

  // Opens an engine on `store`, whose writes end up on `disk`. It becomes the latest life.
  void Begin(Store& store, const MemoryDisk& disk);
  // By its own clock its lease has run out, so it tells the world nothing more. It may still write.
  void Silence(int life);
  void End(int life);

  bool lives(int life) const { return terms_.contains(life); }
  bool up() const { return lives(life_); }
  int life() const { return life_; }
  // The life that is calling the driver.
  int calling_life() const { return calling_life_; }
  // The life that a request reaches.
  int AnyLife();
  // Dropped if the life is over. A heartbeat causes no turn, as in EngineThread.
  void Post(int life, Command command, bool heartbeat = false);
  // Runs `look` in a turn of its own, as soon as the engine has nothing to do and all is synced.
  void WhenIdle(std::function<void(Call&)> look);

  // Both require that it is up.
  const State& state() const;
  const MemoryStore& disk() const { return latest_disk_->contents(); }
  // Null for a single server.
  Replicas* replicas() const { return replicas_.get(); }
  const Settings& settings() const { return settings_; }
  absl::Time now() const { return clock_.Now(); }
  // The latest time that its clock has shown.
  absl::Time latest() const { return std::max(before_step_, now()); }
  absl::Duration last_commit() const { return last_commit_; }

  // After each turn of the latest life that changed something, and whether that was its first.
  std::function<void(Call&, bool first)> on_commit;
  // Its connections are gone.
  std::function<void(int life)> on_hang_up;

 private:
  class Term;

  Term& term() const { return *terms_.at(life_); }
  void Restart();
  void OnChange();

  Stage& stage_;
  Settings settings_;
  WallClock clock_{stage_};
  MemoryDisk disk_;  // Of a single server.
  std::unique_ptr<Replicas> replicas_;
  const MemoryDisk* latest_disk_ = nullptr;
  std::map<int, std::unique_ptr<Term>> terms_;  // By life.
  int life_ = 0;
  InstanceDriver* driver_ = nullptr;
  int calling_life_ = 0;
  std::vector<std::function<void(Call&)>> looks_;
  absl::Duration stalled_until_;
  absl::Duration last_commit_;
  absl::Time before_step_;
  int writes_until_crash_ = 0;
  absl::Duration next_downtime_;
};

// Fills a message from the inside of a YAML map, which must be right for it.
void ParseYaml(const std::string& inside, google::protobuf::Message& message);

}  // namespace berth::sim
