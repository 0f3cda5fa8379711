#include "tests/sim/server.h"

#include "base/check.h"
#include "base/text.h"
#include "codec/document.h"
#include "tests/sim/engine_runner.h"
#include "tests/sim/replicas.h"

namespace berth::sim {
namespace {

// The longest time for which other servers keep forwarding requests to a deposed leader.
constexpr absl::Duration kLongestStaleRoute = absl::Seconds(5);

}  // namespace

void ParseYaml(const std::string& inside, google::protobuf::Message& message) {
  const absl::Status status = ParseDocument("--- {" + inside + "}", message);
  if (!status.ok()) std::fprintf(stderr, "%s in %s\n", status.ToString().c_str(), inside.c_str());
  BERTH_CHECK(status.ok());
}

Server::Server(Context& context, const std::string& config) : context_(context) {
  context.Note("config", config);
  config::v1::ServerConfig parsed;
  ParseYaml(config, parsed);
  settings_ = {Settings::FromConfig(parsed).value()};
  if (context.replicated) replicas_ = std::make_unique<Replicas>(context, *this);
}

Server::~Server() = default;

void Server::Start(InstanceDriver& driver) {
  driver_ = &driver;
  replicas_ != nullptr ? replicas_->Start() : Restart();
}

void Server::Restart() {
  context_.Note("server", "starts");
  disk_.Reopen();
  Begin(disk_, disk_);
}

void Server::Begin(Store& store, const MemoryDisk& disk) {
  if (up()) {
    context_.Cover(CoveragePoint::kTwoLeaders);
    context_.After(context_.rng.UpTo(kLongestStaleRoute),
                   [this, incarnation = incarnation_] { on_hang_up(incarnation); });
  }
  // An engine that starts cannot tell a clock that is a year ahead from a year of downtime. The
  // first engine has only the clock to go by, so to it a correction is such a step.
  if (clock_error_ > absl::ZeroDuration() || disk.sequence() == 0) CorrectClock();
  ++incarnation_;
  latest_disk_ = &disk;
  prompt_since_ = std::max(prompt_since_, context_.elapsed());
  runners_[incarnation_] = std::make_unique<EngineRunner>(*this, incarnation_, store);
  if (const absl::Status status = runner().Open(); !status.ok()) {
    runners_.erase(incarnation_);
    context_.Abandon(Invariant::kDurability,
                     absl::StrCat("the store does not open: ", status.message()));
  }
}

void Server::Silence(int incarnation) {
  if (is_alive(incarnation)) runners_.at(incarnation)->Silence();
}

void Server::End(int incarnation) {
  if (runners_.erase(incarnation) > 0) on_hang_up(incarnation);
}

void Server::Crash(absl::Duration downtime) {
  if (!up()) return;
  const size_t lost = runner().Interrupt();
  if (lost > 0) context_.Cover(CoveragePoint::kWritesDiscarded);
  context_.Note("server", "dies, and loses ", Counted(static_cast<int64_t>(lost), "commit"));
  if (context_.options.planted_bugs.after_crash) context_.options.planted_bugs.after_crash(disk_);
  writes_until_crash_ = 0;
  End(incarnation_);
  if (replicas_ != nullptr) return replicas_->OnCrash(incarnation_, downtime);
  context_.After(downtime + kTurnTime, [this] { Restart(); });
}

void Server::ShutDown() {
  context_.Note("server", "is shut down");
  writes_until_crash_ = 0;
  End(incarnation_);
}

void Server::StartFrom(Copy copy) {
  disk_ = std::move(copy.disk);
  durable_time_ = copy.durable_time;
  Restart();
}

void Server::CrashSoon(absl::Duration downtime) {
  writes_until_crash_ = 1 + context_.rng.Below(6);
  next_downtime_ = downtime;
}

void Server::Freeze(absl::Duration duration) {
  if (!up()) return;
  runner().Freeze(duration);
  if (replicas_ != nullptr) replicas_->OnFreeze(incarnation_, duration);
}

void Server::StepClock(absl::Duration by) {
  context_.Note("server", "its clock moves by ", absl::ToInt64Seconds(by), "s");

  clock_.Step(by);
  for (const auto& [incarnation, runner] : runners_) runner->Wake();
}

void Server::MakeClockWrong(absl::Duration error, absl::Duration duration) {
  CorrectClock();
  StepClock(clock_error_ = error);
  context_.After(duration, [this] { CorrectClock(); });
}

void Server::CorrectClock() {
  if (clock_error_ != absl::ZeroDuration()) StepClock(-std::exchange(clock_error_, {}));
}

int Server::AnyIncarnation() {
  return runners_.size() > 1 ? context_.rng.Among(runners_).first : incarnation_;
}

void Server::Post(int incarnation, Command command, bool heartbeat) {
  if (is_alive(incarnation)) runners_.at(incarnation)->Post(std::move(command), heartbeat);
}

void Server::WhenIdle(std::function<void(Call&)> inspection) {
  inspections_.push_back(std::move(inspection));
  if (up()) runner().Wake();
}

Engine& Server::engine() const { return runner().engine(); }

const State& Server::state() const { return engine().state(); }

void Server::OnChange() {
  last_commit_ = context_.elapsed();
  if (writes_until_crash_ == 0 || --writes_until_crash_ > 0) return;
  context_.After(context_.rng.UpTo(kLongestSync), [this] {
    if (up() && context_.Inject(Fault::kServerCrash, "server")) Crash(next_downtime_);
  });
}

}  // namespace berth::sim
