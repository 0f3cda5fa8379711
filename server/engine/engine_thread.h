#pragma once

#include <array>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <memory>
#include <optional>
#include <thread>

#include "absl/functional/any_invocable.h"
#include "base/mutex.h"
#include "server/engine/engine.h"
#include "server/rpc/fair_queue.h"

namespace berth {

// Runs an engine on a thread of its own, with the system's clock. Any thread may use this object.
class EngineThread {
 public:
  using Command = absl::AnyInvocable<void(Engine&)>;

  // Commands keep their order only within one flow of a lane. Each lane has a share of every turn,
  // and its flows take turns, so a flood in one cannot starve another.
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
  // `on_turn` is told how long each turn took.
  explicit EngineThread(std::function<void(const absl::Status&)> on_failure,
                        std::function<void(absl::Duration)> on_turn = nullptr)
      : on_failure_(std::move(on_failure)), on_turn_(std::move(on_turn)) {}
  ~EngineThread() { Stop(); }

  void Start(std::unique_ptr<Engine> engine);

  // Answers the calls that it has taken, and destroys the engine. Later commands are dropped.
  void Stop();

  void Post(Command command, Lane lane = kEvents, size_t flow = 0);
  // Whether the flow's first command has waited for kMaxWait, so that more should be refused.
  bool Overloaded(Lane lane, size_t flow = 0) const;

  // The commit log calls these two.
  void OnDurable(uint64_t sequence);
  void Fail(const absl::Status& status);

 private:
  struct Posted {
    Command command;
    std::chrono::steady_clock::time_point at;
  };
  using Inbox = std::array<FairQueue<Posted>, kLaneCount>;

  void Run(Engine& engine);
  // Sleeps until there is something to do, and returns the last durable commit. Nothing means stop.
  std::optional<uint64_t> Await(const Engine& engine, absl::Duration longest);
  // Runs the lane's share of commands, and returns whether it had any.
  bool Serve(Engine& engine, Lane lane);

  const std::function<void(const absl::Status&)> on_failure_;
  const std::function<void(absl::Duration)> on_turn_;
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
