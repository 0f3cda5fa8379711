#pragma once

#include <array>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <thread>

#include "absl/functional/any_invocable.h"
#include "base/mutex.h"
#include "server/engine/engine.h"

namespace berth {

// Runs an engine on a thread of its own, with the system's clock. Any thread may use this object.
class EngineThread {
 public:
  using Command = absl::AnyInvocable<void(Engine&)>;

  // Commands keep their order only within a lane. Each lane has a share of every turn, so a flood
  // in one cannot starve another.
  enum Lane {
    // These two run even while the engine waits for the disk, so they must change nothing stored.
    kHeartbeats,
    kMonitoring,
    kEvents,  // These come from open streams and drivers, which limit them, so none is refused.
    kHellos,
    kCalls,
    kLaneCount,
  };

  // A lane is overloaded when a command has waited this long. It is half of the time that an agent
  // waits for its welcome.
  static constexpr std::chrono::seconds kMaxWait{5};

  // `on_failure` runs once, on any thread, when the store fails. The engine then does nothing more.
  explicit EngineThread(std::function<void(const absl::Status&)> on_failure)
      : on_failure_(std::move(on_failure)) {}
  ~EngineThread() { Stop(); }

  void Start(std::unique_ptr<Engine> engine);

  // Answers the calls that it has taken, and destroys the engine. Later commands are dropped.
  void Stop();

  void Post(Command command, Lane lane = kEvents);
  // Whether the lane's first command has waited for kMaxWait, so that more should be refused.
  bool Overloaded(Lane lane) const;

  // The commit log calls these two.
  void OnDurable(uint64_t sequence);
  void Fail(const absl::Status& status);

 private:
  struct Posted {
    Command command;
    std::chrono::steady_clock::time_point at;
  };
  using Inbox = std::array<std::deque<Posted>, kLaneCount>;

  void Run(Engine& engine);
  // Sleeps until there is something to do, and tells the engine what is durable. False means stop.
  bool Await(Engine& engine, absl::Duration longest);
  // Runs the lane's share of commands, and returns whether it had any.
  bool Serve(Engine& engine, Lane lane);

  const std::function<void(const absl::Status&)> on_failure_;
  mutable Mutex mutex_;
  std::condition_variable wake_;
  Inbox inbox_ ABSL_GUARDED_BY(mutex_);
  uint64_t durable_sequence_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t told_sequence_ ABSL_GUARDED_BY(mutex_) = 0;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  bool failed_ ABSL_GUARDED_BY(mutex_) = false;
  std::thread thread_;
};

}  // namespace berth
