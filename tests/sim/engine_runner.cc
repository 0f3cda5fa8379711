#include "tests/sim/engine_runner.h"

#include "base/check.h"
#include "base/status.h"
#include "tests/sim/replicas.h"
#include "tests/support/test_engine.h"

namespace berth::sim {
namespace {

constexpr int kMaxTurnsWithoutRest = 2000;
constexpr absl::Duration kWaitForRoom = absl::Milliseconds(200);

}  // namespace

absl::Status Server::EngineRunner::Open() {
  ASSIGN_OR_RETURN(engine_, OpenEngine(server_.settings_, store_, *this, *this,
                                       Random(context_.rng.Seed()), server_.now()));
  server_.on_commit(engine_->call(), /*first=*/true);
  Wake();
  return absl::OkStatus();
}

void Server::EngineRunner::Post(Command command, bool heartbeat) {
  (heartbeat ? heartbeats_ : inbox_).push_back(std::move(command));
  Wake();
}

void Server::EngineRunner::Freeze(absl::Duration duration) {
  frozen_until_ = context_.elapsed() + duration;
  pause_ += duration;
}

void Server::EngineRunner::OnClockStep(absl::Duration by) {
  pause_ += by;
  Wake();
}

size_t Server::EngineRunner::Interrupt() {
  const size_t kept = context_.rng.Below(unsynced_.size() + 1);
  if (kept > 0) WriteFirst(kept).IgnoreError();
  return unsynced_.size();
}

void Server::EngineRunner::Append(uint64_t /*epoch*/, uint64_t sequence, Batch batch) {
  BERTH_CHECK(sequence == synced_ + unsynced_.size() + 1);
  const bool changes = !batch.empty();
  if (context_.options.planted_bugs.write) context_.options.planted_bugs.write(batch);
  unsynced_.push_back(std::move(batch));
  if (unsynced_.size() == 1) Sync();
  changed_ |= changes;
  if (changes && latest()) server_.OnChange();
}

void Server::EngineRunner::Start(DriverCall call) {
  server_.calling_incarnation_ = incarnation_;
  server_.driver_->Start(std::move(call));
}

absl::Status Server::EngineRunner::WriteFirst(size_t batches) {
  RETURN_IF_ERROR(store_.WriteSynced({unsynced_.data(), batches}, synced_ + batches));
  unsynced_.erase(unsynced_.begin(), unsynced_.begin() + static_cast<ptrdiff_t>(batches));
  synced_ += batches;
  return absl::OkStatus();
}

// Runs one sync at a time, which covers all that was written before it began. A write takes no
// simulated time, so one that would wait for room in the log is tried again later.
void Server::EngineRunner::Sync(absl::Duration delay) {
  delay += std::max(context_.rng.UpTo(kLongestSync), server_.stalled_until_ - context_.elapsed());
  sync_.Set(delay, [this, batches = unsynced_.size()] {
    Replicas* replicas = server_.replicas();
    if (replicas != nullptr && !replicas->HasRoom(incarnation_)) return Sync(kWaitForRoom);
    if (const absl::Status status = WriteFirst(batches); !status.ok())
      return replicas->OnWriteFailed(incarnation_, status);
    if (context_.options.planted_bugs.after_sync)
      context_.options.planted_bugs.after_sync(server_.disk_);
    if (!unsynced_.empty()) Sync();
    Wake();
  });
}

void Server::EngineRunner::WakeIn(absl::Duration delay) {
  if (context_.elapsed() + delay >= wake_at_) return;
  wake_at_ = context_.elapsed() + delay;
  wake_.Set(delay, [this] { Run(); });
}

void Server::EngineRunner::Run() {
  wake_at_ = absl::InfiniteDuration();
  if (frozen_until_ > context_.elapsed()) return WakeIn(frozen_until_ - context_.elapsed());
  const absl::Time now = server_.now();
  if (!silenced_) engine_->OnDurable(synced_);
  engine_->BeginTurn(now);
  for (Command& heartbeat : heartbeats_) heartbeat(*engine_);
  heartbeats_.clear();
  engine_->OnPause(std::exchange(pause_, {}));
  const auto may_inspect = [this] {
    return latest() && !server_.inspections_.empty() && unsynced_.empty();
  };
  if (inbox_.empty() && engine_->next_turn() > now && may_inspect()) {
    for (auto& inspection : std::exchange(server_.inspections_, {}))
      inbox_.emplace_back(
          [inspection = std::move(inspection)](Engine& engine) { inspection(engine.call()); });
  }
  if (!inbox_.empty() || engine_->next_turn() <= now) Turn();
  const absl::Duration rest = engine_->next_turn() - now;
  turns_without_rest_ = rest > absl::ZeroDuration() ? 0 : turns_without_rest_ + 1;
  if (turns_without_rest_ > kMaxTurnsWithoutRest)
    return context_.Abandon(Invariant::kConvergence, "the engine never rests");
  WakeIn(may_inspect() ? kTurnTime : std::max(rest, kTurnTime));
}

void Server::EngineRunner::Turn() {
  changed_ = false;
  for (Command& command : std::exchange(inbox_, {})) command(*engine_);
  BERTH_CHECK(engine_->EndTurn().ok());
  if (changed_ && latest()) server_.on_commit(engine_->call(), /*first=*/false);
  if (context_.options.planted_bugs.memory) context_.options.planted_bugs.memory(engine_->state());
}

}  // namespace berth::sim
