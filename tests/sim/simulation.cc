#include "tests/sim/simulation.h"

#include "absl/strings/str_join.h"
#include "base/log.h"
#include "model/jobs/job_state.h"
#include "tests/sim/checks.h"
#include "tests/sim/replicas.h"
#include "tests/sim/snapshot.h"

namespace berth::sim {
namespace {

// Most seeds are short, since a new cluster finds more bugs than a longer run of the same one.
constexpr int kShortRun = 12;
constexpr int kLongRun = 80;
constexpr size_t kLongRunOdds = 16;

constexpr absl::Duration kLookInterval = absl::Seconds(15);
// This is longer than a machine's idle time, and longer than a task takes to settle.
constexpr absl::Duration kQuietTime = absl::Seconds(25);
// A host that has gone silent is noticed within three heartbeats.
constexpr absl::Duration kTimeToNotice = absl::Seconds(31);
constexpr absl::Duration kMaxTimeToConverge = absl::Hours(2);

class Run {
 public:
  explicit Run(const Options& options) : cast_(options) {
    server_.on_commit = [this](Call& call, bool first) { OnCommit(call, first); };
    server_.on_hang_up = [this](int life) {
      for (Host* host : cast_.fleet.Present()) host->link.CutFrom(life);
    };
  }

  Result Go() && {
    server_.Start(cast_.cloud);
    cast_.workload.SetUp();
    stage_.Advance(stage_.dice.UpTo(absl::Seconds(20)) + absl::Milliseconds(10));
    Storm();
    Converge();
    Sweep(
        "marking every key",
        [this] { server_.Post(server_.life(), [](Engine& engine) { Touch(engine.call()); }); },
        absl::Seconds(3));
    Sweep(
        "a restart", [this] { server_.Crash(absl::ZeroDuration()); }, kQuietTime);
    Look([this](Call& call) { order_.AuditJobs(call); });
    if (!stage_.breached()) stage_.See(Sight::kConverged);
    stage_.result.seconds = absl::ToInt64Seconds(stage_.elapsed());
    return std::move(stage_.result);
  }

 private:
  void Storm() {
    Dice& dice = stage_.dice;
    stage_.stormy = true;
    const int steps = dice.OneIn(kLongRunOdds) ? kLongRun : kShortRun;
    for (int step = 0; step < steps && !stage_.breached(); ++step) {
      if (dice.OneIn(2)) Disturb(cast_);
      if (!dice.OneIn(5)) cast_.workload.Act();
      stage_.Advance(dice.UpTo(absl::Milliseconds(dice.OneOf({20, 1000, 10'000, 40'000}))));
      // If the server is down or busy, the next step does not wait for it.
      if (!std::exchange(audit_due_, true)) server_.WhenIdle([this](Call& call) { Audit(call); });
    }
    stage_.stormy = false;
    stage_.Note("CALM", "the faults stop");
  }

  void Converge() {
    const absl::Duration calm_at = stage_.elapsed();
    absl::Duration deadline = calm_at + kMaxTimeToConverge;
    size_t jobs = SIZE_MAX;
    bool converged = false;
    while (!converged && !stage_.breached()) {
      stage_.Advance(kLookInterval);
      cast_.workload.Mend();
      // SubmitJob has no client token, so an outage can leave hundreds of repeats to work off.
      if (server_.up() && std::exchange(jobs, Jobs()) > Jobs() && cast_.client.idle())
        deadline = stage_.elapsed() + kMaxTimeToConverge;
      const bool overdue = stage_.elapsed() > deadline;
      // After a step back, timers are late until the clock has caught up.
      const bool quiet = latest_ + kQuietTime <= server_.now() && cast_.client.idle() &&
                         cast_.cloud.quiet() && (replicas_ == nullptr || replicas_->quiet()) &&
                         server_.last_commit() + kQuietTime <= stage_.elapsed();
      if (!quiet && !overdue) continue;
      Look([&](Call& call) {
        const std::string leak = machines_.Leak(call, /*final=*/false);
        const std::string unsettled = Unsettled(cast_, call);
        converged = leak.empty() && unsettled.empty() &&
                    server_.last_commit() + kQuietTime <= stage_.elapsed();
        if (converged || !overdue) return;
        if (!unsettled.empty()) stage_.Breach(Promise::kConvergence, unsettled);
        if (!leak.empty()) stage_.Breach(Promise::kMachines, leak);
        if (!quiet) stage_.Breach(Promise::kConvergence, "the state keeps changing");
      });
      if (converged) {
        stage_.Advance(kTimeToNotice);
        converged = server_.last_commit() + kTimeToNotice <= stage_.elapsed();
      }
      converged |= overdue;
    }
    if (stage_.elapsed() > calm_at + kMaxTimeToConverge) stage_.See(Sight::kRepeatedJobsOverrun);
    Look([&](Call& call) {
      Audit(call);
      machines_.Leak(call, /*final=*/true);
    });
  }

  size_t Jobs() const { return server_.state().jobs().jobs().size(); }

  // Rewrites every record unchanged, so that every controller reconciles all of its keys.
  static void Touch(Call& call) {
    Transaction& transaction = call.transaction;
    const Cluster& cluster = *call.state.FindCluster("default");
    for (const auto& [id, instance] : call.state.instances())
      transaction.UpdateInstance(*instance, [](Instance&) {});
    for (const auto& [id, task] : call.state.tasks()) transaction.UpdateTask(*task, [](Task&) {});
    for (const auto& [name, service] : cluster.services)
      transaction.UpdateService(*service, [](store::v1::Service&) {});
    transaction.PutCluster(cluster.record);
  }

  // Checks that an action which makes the controllers reconcile everything changes no decision. If
  // it does change one, a controller had missed a change.
  void Sweep(absl::string_view how, absl::FunctionRef<void()> sweep, absl::Duration time) {
    if (stage_.breached()) return;
    stage_.Note("SWEEP", how);
    const Snapshot before = TakeSnapshot(server_.state());
    sweep();
    stage_.Advance(time);
    Look([&](Call& call) {
      const std::vector<std::string> changes = Changes(before, TakeSnapshot(call.state));
      if (changes.empty()) return;
      // Holds are not stored, and are chosen afresh.
      if (room_is_held_) return stage_.See(Sight::kRestartMovedHold);
      stage_.Breach(Promise::kConvergence, how, " changed ", absl::StrJoin(changes, "; "));
    });
  }

  // Waits until the server is idle, and then runs the function in a turn of its own.
  void Look(const std::function<void(Call&)>& look) {
    if (stage_.breached()) return;
    bool done = false;
    server_.WhenIdle([&](Call& call) {
      look(call);
      done = true;
    });
    for (absl::Duration wait = absl::Microseconds(100); !done && !stage_.breached(); wait *= 2) {
      if (wait > kMaxTimeToConverge)
        stage_.Abandon(Promise::kConvergence, "the server is never idle");
      stage_.Advance(wait);
    }
  }

  void OnCommit(Call& call, bool first) {
    if (stage_.tracing()) {
      Snapshot snapshot = TakeSnapshot(call.state);
      for (const std::string& change : Changes(traced_, snapshot)) stage_.Note("state", change);
      traced_ = std::move(snapshot);
    }
    stage_.See(Sight::kCommit);
    latest_ = std::max(latest_, call.now());
    CountSights(call.state, call.now(), stage_);
    books_.OnCommit(call.state, call.now());
    order_.OnCommit(call.state, call.now(), first);
    machines_.OnCommit(call.state);
  }

  void Audit(Call& call) {
    audit_due_ = false;
    stage_.See(Sight::kAudit);
    cast_.client.CheckFacts(call);
    if (replicas_ != nullptr) replicas_->Audit();
    books_.Audit(call);
    machines_.Audit(call);
    room_is_held_ = AuditWaits(cast_, call);
  }

  Cast cast_;
  Stage& stage_ = cast_.stage;
  Server& server_ = cast_.server;
  Replicas* const replicas_ = server_.replicas();
  BookCheck books_{cast_};
  OrderCheck order_{cast_};
  MachineCheck machines_{cast_};
  Snapshot traced_;
  absl::Time latest_;  // The latest time of any commit.
  bool audit_due_ = false;
  bool room_is_held_ = false;
};

}  // namespace

Result Simulate(const Options& options) {
  ConfigureLog(LogLevel::kError, LogFormat::kLogfmt);
  return Run(options).Go();
}

}  // namespace berth::sim
