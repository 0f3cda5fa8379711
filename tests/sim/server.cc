#include "tests/sim/server.h"

#include "base/check.h"
#include "base/text.h"
#include "codec/document.h"
#include "tests/sim/replicas.h"
#include "tests/sim/term.h"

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

Server::Server(Stage& stage, const std::string& config) : stage_(stage) {
  stage.Note("config", config);
  config::v1::ServerConfig parsed;
  ParseYaml(config, parsed);
  settings_ = Settings::FromConfig(parsed).value();
  if (stage.replicated) replicas_ = std::make_unique<Replicas>(stage, *this);
}

Server::~Server() = default;

void Server::Start(InstanceDriver& driver) {
  driver_ = &driver;
  replicas_ != nullptr ? replicas_->Start() : Restart();
}

void Server::Restart() {
  stage_.Note("server", "starts");
  disk_.Reopen();
  Begin(disk_, disk_);
}

void Server::Begin(Store& store, const MemoryDisk& disk) {
  if (up()) {
    stage_.See(Sight::kTwoLeaders);
    stage_.After(stage_.dice.UpTo(kLongestStaleRoute), [this, life = life_] { on_hang_up(life); });
  }
  ++life_;
  latest_disk_ = &disk;
  terms_[life_] = std::make_unique<Term>(*this, life_, store);
  if (const absl::Status status = term().Open(); !status.ok()) {
    terms_.erase(life_);
    stage_.Abandon(Promise::kDurability,
                   absl::StrCat("the store does not open: ", status.message()));
  }
}

void Server::Silence(int life) {
  if (lives(life)) terms_.at(life)->Silence();
}

void Server::End(int life) {
  if (terms_.erase(life) > 0) on_hang_up(life);
}

void Server::Crash(absl::Duration downtime) {
  if (!up()) return;
  const size_t lost = term().Interrupt();
  if (lost > 0) stage_.See(Sight::kWritesDiscarded);
  stage_.Note("server", "dies, and loses ", Counted(static_cast<int64_t>(lost), "commit"));
  if (stage_.options.sabotage.after_crash) stage_.options.sabotage.after_crash(disk_);
  writes_until_crash_ = 0;
  End(life_);
  if (replicas_ != nullptr) return replicas_->OnCrash(life_, downtime);
  stage_.After(downtime + kTurnTime, [this] { Restart(); });
}

void Server::CrashSoon(absl::Duration downtime) {
  writes_until_crash_ = 1 + stage_.dice.Below(6);
  next_downtime_ = downtime;
}

void Server::Freeze(absl::Duration duration) {
  if (!up()) return;
  term().Freeze(duration);
  if (replicas_ != nullptr) replicas_->OnFreeze(life_, duration);
}

void Server::StepClock(absl::Duration by) {
  stage_.Note("server", "its clock moves by ", absl::ToInt64Seconds(by), "s");
  before_step_ = latest();
  clock_.Step(by);
  for (const auto& [life, term] : terms_) term->OnClockStep(by);
}

int Server::AnyLife() { return terms_.size() > 1 ? stage_.dice.Among(terms_).first : life_; }

void Server::Post(int life, Command command, bool heartbeat) {
  if (lives(life)) terms_.at(life)->Post(std::move(command), heartbeat);
}

void Server::WhenIdle(std::function<void(Call&)> look) {
  looks_.push_back(std::move(look));
  if (up()) term().Wake();
}

const State& Server::state() const { return term().state(); }

void Server::OnChange() {
  last_commit_ = stage_.elapsed();
  if (writes_until_crash_ == 0 || --writes_until_crash_ > 0) return;
  stage_.After(stage_.dice.UpTo(kLongestSync), [this] {
    if (up() && stage_.Strikes(Fault::kServerCrash, "server")) Crash(next_downtime_);
  });
}

}  // namespace berth::sim
