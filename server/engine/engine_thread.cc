#include "server/engine/engine_thread.h"

#include <pthread.h>

#include <algorithm>
#include <utility>

namespace berth {
namespace {

using Steady = std::chrono::steady_clock;

// Also how soon a step of the system's clock is noticed.
constexpr absl::Duration kLongestSleep = absl::Seconds(1);

// A lane's share of a turn ends at whichever of these comes first.
constexpr auto kShareOfTurn = std::chrono::milliseconds(1);
constexpr size_t kMaxCommandsPerShare = 256;

bool MayRun(const Engine& engine, int lane) {
  return lane < EngineThread::kEvents || !engine.backlogged();
}

}  // namespace

void EngineThread::Start(std::unique_ptr<Engine> engine) {
  thread_ = std::thread([this, engine = std::move(engine)]() mutable {
    pthread_setname_np(pthread_self(), "berth-engine");
    Run(*engine);
    Inbox dropped;
    const MutexLock lock(mutex_);
    stopping_ = true;
    dropped.swap(inbox_);
  });
}

void EngineThread::Stop() {
  {
    const MutexLock lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void EngineThread::Post(Command command, Lane lane, size_t flow) {
  {
    const MutexLock lock(mutex_);
    if (stopping_) return;
    inbox_[lane].Push(flow, {std::move(command), Steady::now()});
  }
  wake_.notify_one();
}

bool EngineThread::Overloaded(Lane lane, size_t flow) const {
  const MutexLock lock(mutex_);
  const Posted* first = inbox_[lane].FirstOf(flow);
  return first != nullptr && Steady::now() - first->at >= kMaxWait;
}

void EngineThread::OnDurable(uint64_t sequence) {
  {
    const MutexLock lock(mutex_);
    durable_sequence_ = sequence;
  }
  wake_.notify_one();
}

void EngineThread::Fail(const absl::Status& status) {
  {
    const MutexLock lock(mutex_);
    if (std::exchange(failed_, true)) return;
  }
  wake_.notify_one();
  on_failure_(status);
}

void EngineThread::Run(Engine& engine) {
  absl::Time last_listened = engine.now();
  while (true) {
    const SystemTime before = SystemTime::Now();
    const absl::Duration rest =
        engine.backlogged() ? absl::InfiniteDuration() : engine.TimeToNextTurn(before);
    const absl::Duration sleep = std::clamp(rest, absl::ZeroDuration(), kLongestSleep);
    const std::optional<uint64_t> durable = Await(engine, sleep);
    if (!durable) return;
    const Steady::time_point start = Steady::now();
    engine.OnDurable(*durable);
    const SystemTime system = SystemTime::Now();
    engine.BeginTurn(system);
    Serve(engine, kHeartbeats);
    Serve(engine, kMonitoring);
    if (engine.backlogged()) continue;
    const absl::Duration passed = engine.now() - std::exchange(last_listened, engine.now());
    if (passed > sleep) engine.OnPause(passed - sleep);
    bool worked = false;
    for (const Lane lane : {kEvents, kHellos, kCalls}) worked |= Serve(engine, lane);
    if (!worked && system.uptime - before.uptime < rest) continue;
    if (const absl::Status status = engine.EndTurn(); !status.ok()) Fail(status);
    if (on_turn_) on_turn_(absl::FromChrono(Steady::now() - start));
  }
}

std::optional<uint64_t> EngineThread::Await(const Engine& engine, absl::Duration longest) {
  const auto has_commands = [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    for (int lane = 0; lane < kLaneCount; ++lane) {
      if (!inbox_[lane].empty() && MayRun(engine, lane)) return true;
    }
    return false;
  };
  const auto finished = [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return failed_ || (stopping_ && engine.settled() && !has_commands());
  };
  MutexLock lock(mutex_);
  if (longest > absl::ZeroDuration()) {
    wake_.wait_for(lock, absl::ToChronoNanoseconds(longest),
                   [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
                     return finished() || durable_sequence_ != told_sequence_ || has_commands();
                   });
  }
  if (finished()) return std::nullopt;
  return told_sequence_ = durable_sequence_;
}

bool EngineThread::Serve(Engine& engine, Lane lane) {
  const Steady::time_point end = Steady::now() + kShareOfTurn;
  // A heartbeat adds nothing to the turn's batch, so only time limits those.
  const size_t most = lane == kHeartbeats ? SIZE_MAX : kMaxCommandsPerShare;
  size_t served = 0;
  while (served < most && MayRun(engine, lane)) {
    MutexLock lock(mutex_);
    if (inbox_[lane].empty()) break;
    Command command = inbox_[lane].Pop().command;
    lock.Unlock();
    command(engine);
    ++served;
    if (Steady::now() >= end) break;
  }
  return served > 0;
}

}  // namespace berth
