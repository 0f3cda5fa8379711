#include "tests/sim/server.h"

#include "base/check.h"
#include "base/text.h"
#include "codec/document.h"

namespace berth::sim {
namespace {

constexpr absl::Duration kTurnTime = absl::Microseconds(50);
constexpr absl::Duration kLongestSync = absl::Milliseconds(8);
constexpr int kMaxTurnsWithoutRest = 2000;

}  // namespace

void ParseYaml(const std::string& inside, google::protobuf::Message& message) {
  const absl::Status status = ParseDocument("--- {" + inside + "}", message);
  if (!status.ok()) std::fprintf(stderr, "%s in %s\n", status.ToString().c_str(), inside.c_str());
  BERTH_CHECK(status.ok());
}

Server::Server(Stage& stage, const std::string& config) : stage_(stage) {
  stage.Note("config", config);
  config::v1::ServerConfig parsed;
  ParseYaml(config, parsed);
  settings_ = Settings::FromConfig(parsed).value();
}

void Server::Start(InstanceDriver& driver) {
  stage_.Note("server", "starts");
  driver_ = &driver;
  appended_ = synced_ = disk_.opening_sequence();
  absl::StatusOr<std::unique_ptr<Engine>> opened =
      Engine::Open(settings_, disk_, *this, driver, Random(stage_.dice.Seed()), now());
  if (!opened.ok()) {
    return stage_.Abandon(Promise::kDurability,
                          absl::StrCat("the store does not open: ", opened.status().message()));
  }
  engine_ = *std::move(opened);
  on_commit(engine_->call(), /*first=*/true);
  WakeIn(kTurnTime);
}

void Server::Crash(absl::Duration downtime) {
  if (!up()) return;
  const uint64_t kept = disk_.Sync(stage_.dice.Below(appended_ - synced_ + 1));
  disk_.Crash();
  if (kept < appended_) stage_.See(Sight::kWritesDiscarded);
  stage_.Note("server", "dies, and loses ",
              Counted(static_cast<int64_t>(appended_ - kept), "commit"));
  if (stage_.options.sabotage.after_crash) stage_.options.sabotage.after_crash(disk_);
  ++life_;
  engine_ = nullptr;
  inbox_.clear();
  heartbeats_.clear();
  wake_.Cancel();
  sync_.Cancel();
  wake_at_ = absl::InfiniteDuration();
  frozen_until_ = pause_ = absl::ZeroDuration();
  writes_until_crash_ = 0;
  on_crash();
  stage_.After(downtime + kTurnTime, [this] { Start(*driver_); });
}

void Server::CrashSoon(absl::Duration downtime) {
  writes_until_crash_ = 1 + stage_.dice.Below(6);
  next_downtime_ = downtime;
}

void Server::Freeze(absl::Duration duration) {
  if (!up()) return;
  frozen_until_ = stage_.elapsed() + duration;
  pause_ += duration;
}

void Server::StepClock(absl::Duration by) {
  stage_.Note("server", "its clock moves by ", absl::ToInt64Seconds(by), "s");
  before_step_ = latest();
  clock_.Step(by);
  if (!up()) return;
  pause_ += by;
  WakeIn(kTurnTime);
}

void Server::Post(Command command, bool heartbeat) {
  if (!up()) return;
  (heartbeat ? heartbeats_ : inbox_).push_back(std::move(command));
  WakeIn(kTurnTime);
}

void Server::WhenIdle(std::function<void(Call&)> look) {
  looks_.push_back(std::move(look));
  if (up()) WakeIn(kTurnTime);
}

void Server::Append(uint64_t epoch, uint64_t sequence, Batch batch) {
  if (stage_.options.sabotage.write) stage_.options.sabotage.write(batch);
  disk_.Append(epoch, sequence, std::move(batch));
  last_commit_ = stage_.elapsed();
  if (std::exchange(appended_, sequence) == synced_) Sync();
  if (writes_until_crash_ == 0 || --writes_until_crash_ > 0) return;
  stage_.After(stage_.dice.UpTo(kLongestSync), [this] {
    if (up() && stage_.Strikes(Fault::kServerCrash, "server")) Crash(next_downtime_);
  });
}

// One sync at a time, of all that was written before it began.
void Server::Sync() {
  const absl::Duration delay =
      std::max(stage_.dice.UpTo(kLongestSync), stalled_until_ - stage_.elapsed());
  sync_.Set(delay, [this, batches = appended_ - synced_] {
    synced_ = disk_.Sync(batches);
    if (stage_.options.sabotage.after_sync) stage_.options.sabotage.after_sync(disk_);
    if (synced_ < appended_) Sync();
    WakeIn(kTurnTime);
  });
}

void Server::WakeIn(absl::Duration delay) {
  if (stage_.elapsed() + delay >= wake_at_) return;
  wake_at_ = stage_.elapsed() + delay;
  wake_.Set(delay, [this] { Run(); });
}

void Server::Run() {
  wake_at_ = absl::InfiniteDuration();
  if (frozen_until_ > stage_.elapsed()) return WakeIn(frozen_until_ - stage_.elapsed());
  engine_->OnDurable(synced_);
  engine_->BeginTurn(now());
  for (Command& heartbeat : heartbeats_) heartbeat(*engine_);
  heartbeats_.clear();
  engine_->ExcuseSilence(std::exchange(pause_, {}));
  if (inbox_.empty() && engine_->next_turn() > now() && synced_ == appended_) {
    for (auto& look : std::exchange(looks_, {}))
      inbox_.emplace_back([look = std::move(look)](Engine& engine) { look(engine.call()); });
  }
  if (!inbox_.empty() || engine_->next_turn() <= now()) Turn();
  const absl::Duration rest = engine_->next_turn() - now();
  turns_without_rest_ = rest > absl::ZeroDuration() ? 0 : turns_without_rest_ + 1;
  if (turns_without_rest_ > kMaxTurnsWithoutRest)
    return stage_.Abandon(Promise::kConvergence, "the engine never rests");
  WakeIn(!looks_.empty() && synced_ == appended_ ? kTurnTime : std::max(rest, kTurnTime));
}

void Server::Turn() {
  const uint64_t before = appended_;
  for (Command& command : std::exchange(inbox_, {})) command(*engine_);
  BERTH_CHECK(engine_->EndTurn().ok());
  if (appended_ != before) on_commit(engine_->call(), /*first=*/false);
  if (stage_.options.sabotage.memory) stage_.options.sabotage.memory(engine_->state());
}

}  // namespace berth::sim
