#include "tests/sim/term.h"

#include "base/check.h"
#include "base/status.h"
#include "tests/sim/replicas.h"

namespace berth::sim {
namespace {

constexpr int kMaxTurnsWithoutRest = 2000;
constexpr absl::Duration kWaitForRoom = absl::Milliseconds(200);

}  // namespace

absl::Status Server::Term::Open() {
  ASSIGN_OR_RETURN(engine_, Engine::Open(server_.settings_, store_, *this, *this,
                                         Random(stage_.dice.Seed()), server_.now()));
  server_.on_commit(engine_->call(), /*first=*/true);
  Wake();
  return absl::OkStatus();
}

void Server::Term::Post(Command command, bool heartbeat) {
  (heartbeat ? heartbeats_ : inbox_).push_back(std::move(command));
  Wake();
}

void Server::Term::Freeze(absl::Duration duration) {
  frozen_until_ = stage_.elapsed() + duration;
  pause_ += duration;
}

void Server::Term::OnClockStep(absl::Duration by) {
  pause_ += by;
  Wake();
}

size_t Server::Term::Interrupt() {
  const size_t kept = stage_.dice.Below(unsynced_.size() + 1);
  if (kept > 0) WriteFirst(kept).IgnoreError();
  return unsynced_.size();
}

void Server::Term::Append(uint64_t /*epoch*/, uint64_t sequence, Batch batch) {
  BERTH_CHECK(sequence == synced_ + unsynced_.size() + 1);
  const bool changes = !batch.empty();
  if (stage_.options.sabotage.write) stage_.options.sabotage.write(batch);
  unsynced_.push_back(std::move(batch));
  if (unsynced_.size() == 1) Sync();
  changed_ |= changes;
  if (changes && latest()) server_.OnChange();
}

void Server::Term::Start(DriverCall call) {
  server_.calling_life_ = life_;
  server_.driver_->Start(std::move(call));
}

absl::Status Server::Term::WriteFirst(size_t batches) {
  RETURN_IF_ERROR(store_.WriteSynced({unsynced_.data(), batches}, synced_ + batches));
  unsynced_.erase(unsynced_.begin(), unsynced_.begin() + static_cast<ptrdiff_t>(batches));
  synced_ += batches;
  return absl::OkStatus();
}

// Runs one sync at a time, which covers all that was written before it began. A write takes no
// simulated time, so one that would wait for room in the log is tried again later.
void Server::Term::Sync(absl::Duration delay) {
  delay += std::max(stage_.dice.UpTo(kLongestSync), server_.stalled_until_ - stage_.elapsed());
  sync_.Set(delay, [this, batches = unsynced_.size()] {
    Replicas* replicas = server_.replicas();
    if (replicas != nullptr && !replicas->HasRoom(life_)) return Sync(kWaitForRoom);
    if (const absl::Status status = WriteFirst(batches); !status.ok())
      return replicas->OnWriteFailed(life_, status);
    if (stage_.options.sabotage.after_sync) stage_.options.sabotage.after_sync(server_.disk_);
    if (!unsynced_.empty()) Sync();
    Wake();
  });
}

void Server::Term::WakeIn(absl::Duration delay) {
  if (stage_.elapsed() + delay >= wake_at_) return;
  wake_at_ = stage_.elapsed() + delay;
  wake_.Set(delay, [this] { Run(); });
}

void Server::Term::Run() {
  wake_at_ = absl::InfiniteDuration();
  if (frozen_until_ > stage_.elapsed()) return WakeIn(frozen_until_ - stage_.elapsed());
  const absl::Time now = server_.now();
  if (!silenced_) engine_->OnDurable(synced_);
  engine_->BeginTurn(now);
  for (Command& heartbeat : heartbeats_) heartbeat(*engine_);
  heartbeats_.clear();
  engine_->ExcuseSilence(std::exchange(pause_, {}));
  const auto may_look = [this] { return latest() && !server_.looks_.empty() && unsynced_.empty(); };
  if (inbox_.empty() && engine_->next_turn() > now && may_look()) {
    for (auto& look : std::exchange(server_.looks_, {}))
      inbox_.emplace_back([look = std::move(look)](Engine& engine) { look(engine.call()); });
  }
  if (!inbox_.empty() || engine_->next_turn() <= now) Turn();
  const absl::Duration rest = engine_->next_turn() - now;
  turns_without_rest_ = rest > absl::ZeroDuration() ? 0 : turns_without_rest_ + 1;
  if (turns_without_rest_ > kMaxTurnsWithoutRest)
    return stage_.Abandon(Promise::kConvergence, "the engine never rests");
  WakeIn(may_look() ? kTurnTime : std::max(rest, kTurnTime));
}

void Server::Term::Turn() {
  changed_ = false;
  for (Command& command : std::exchange(inbox_, {})) command(*engine_);
  BERTH_CHECK(engine_->EndTurn().ok());
  if (changed_ && latest()) server_.on_commit(engine_->call(), /*first=*/false);
  if (stage_.options.sabotage.memory) stage_.options.sabotage.memory(engine_->state());
}

}  // namespace berth::sim
