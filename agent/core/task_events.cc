#include <algorithm>
#include <memory>
#include <utility>

#include "absl/strings/str_cat.h"
#include "agent/core/last_line.h"
#include "agent/core/task.h"
#include "base/text.h"
#include "protocol/reasons.h"

// This file records the runtime's results in a task's progress. task.cc acts on them.
namespace berth::agent {
namespace {

using State = ContainerSnapshot::State;

constexpr absl::Duration kDefaultRestartAttemptPeriod = absl::Seconds(300);
constexpr absl::string_view kOutOfMemory = "OutOfMemoryError: Container killed due to memory usage";

bool ShouldRestart(const ContainerDefinition& container, const ContainerSnapshot& exit) {
  const auto& policy = container.restart_policy();
  const absl::Duration period = policy.has_restart_attempt_period()
                                    ? absl::Seconds(policy.restart_attempt_period())
                                    : kDefaultRestartAttemptPeriod;
  return policy.enabled() && std::ranges::count(policy.ignored_exit_codes(), exit.exit_code) == 0 &&
         absl::Microseconds(exit.finished_at - exit.started_at) >= period;
}

// Each run of a probed container must answer before it gets traffic.
void AwaitFirstAnswer(v1::ContainerStatus& container) {
  if (container.probe() == v1::PROBE_STATE_UNSPECIFIED) return;
  container.set_probe(v1::PROBE_STATE_WAITING);
  container.clear_probe_failure();
}

v1::ProbeState StateAfter(v1::ProbeState before, ProbeVerdict::Kind verdict) {
  if (verdict == ProbeVerdict::Kind::kAnswers) return v1::PROBE_STATE_ANSWERING;
  if (verdict == ProbeVerdict::Kind::kOutOfReach) return v1::PROBE_STATE_UNSPECIFIED;
  return before == v1::PROBE_STATE_WAITING ? before : v1::PROBE_STATE_FAILING;
}

}  // namespace

void Task::OnPrepared(const absl::Status& result) {
  preparing_ = false;
  progress_.set_prepared(result.ok());
  if (!result.ok()) {
    Stop(v1::STOP_CAUSE_FAILED_TO_START,
         absl::StrCat("ResourceInitializationError: ", result.message()));
  }
  unsaved_ = true;
  Wake();
}

void Task::OnCreated(int index, const absl::StatusOr<std::string>& runtime_id) {
  if (pending_calls_[index] != PendingCall::kCreate) return;
  if (!runtime_id.ok()) {
    return FailContainer(index, "CannotCreateContainerError", runtime_id.status());
  }
  pending_calls_[index] = PendingCall::kNone;
  status(index).set_runtime_id(Printable(*runtime_id));
  Changed();
}

void Task::OnStartFailed(int index, const absl::Status& why) {
  if (pending_calls_[index] != PendingCall::kStart) return;
  // After a restart the agent may no longer have the secrets, so it cannot redact the error.
  const bool unredactable = spec_->assignment.needs_secrets() && spec_->secrets == nullptr;
  const absl::Status withheld(
      why.code(), "the engine's words may hold a secret; its own log on the host has them");
  FailContainer(index, "CannotStartContainerError", unredactable ? withheld : why);
}

void Task::OnSnapshot(int index, const ContainerSnapshot& snapshot) {
  if (status(index).phase() == v1::PHASE_STOPPED) return;
  if (pending_calls_[index] == PendingCall::kAdopt) {
    pending_calls_[index] = PendingCall::kNone;
    Wake();
  }
  if (snapshot.state == State::kGone) {
    return EndContainer(index, "The container was removed from the host by something else");
  }
  if (snapshot.state == State::kCreated) return;

  may_have_started_ = true;
  if (snapshot.started_at != run(index).started_at()) {
    if (pending_calls_[index] == PendingCall::kStart) pending_calls_[index] = PendingCall::kNone;
    run(index).set_started_at(snapshot.started_at);
    run(index).set_restarting(false);
    status(index).set_phase(v1::PHASE_RUNNING);
    status(index).clear_exit_code();
    status(index).clear_reason();
    status(index).clear_last_line();
    AwaitFirstAnswer(status(index));
    status(index).mutable_bindings()->Assign(snapshot.bindings.begin(), snapshot.bindings.end());
    Changed();
  } else if (run(index).restarting()) {
    return;
  }
  if (snapshot.state == State::kRunning) {
    NoteRunning(index, snapshot);
  } else {
    NoteExit(index, snapshot);
  }
}

void Task::NoteRunning(int index, const ContainerSnapshot& snapshot) {
  // As in ECS, a check that only the image declares does not count.
  if (!spec_->container(index).has_health_check() || snapshot.health == status(index).health())
    return;
  status(index).set_health(snapshot.health);
  status(index).set_health_output(LastLineOf(snapshot.health_output, *spec_));
  Changed();
}

void Task::NoteExit(int index, const ContainerSnapshot& snapshot) {
  absl::string_view reason = snapshot.out_of_memory && snapshot.exit_code != 0 ? kOutOfMemory : "";
  if (reason.empty() && spec_->IsEssential(index) &&
      status().stop_cause() == v1::STOP_CAUSE_ESSENTIAL_EXITED) {
    reason = kStoppedWithItsTask;
  }
  status(index).set_exit_code(snapshot.exit_code);
  // Containers that fail together each have their say, unless the agent has signalled them.
  if (snapshot.exit_code != 0 && run(index).kill_at() == 0) {
    status(index).set_last_line(LastLineOf(snapshot.last_output, *spec_));
  }
  if (phase() >= v1::PHASE_STOPPING || !ShouldRestart(spec_->container(index), snapshot)) {
    EndContainer(index, reason);
    const auto has_ended = [](const auto& other) { return other.phase() == v1::PHASE_STOPPED; };
    if (std::ranges::all_of(status().containers(), has_ended)) {
      status().set_execution_stopped_at(snapshot.finished_at);
    }
    return;
  }
  run(index).set_restarting(true);
  run(index).set_restarted_at(context_.clock.NowMicros());
  status(index).set_reason(std::string(reason));
  status(index).set_restart_count(status(index).restart_count() + 1);
  status(index).clear_health();
  status(index).clear_health_output();
  AwaitFirstAnswer(status(index));
  Changed();
}

// A restarted agent has the saved state, which stays until the probes reach a verdict.
void Task::OnProbed(int index, const ProbeVerdict& verdict) {
  v1::ContainerStatus& container = status(index);
  if (container.probe() == v1::PROBE_STATE_UNSPECIFIED || phase() >= v1::PHASE_STOPPING) return;
  const v1::ProbeState state = StateAfter(container.probe(), verdict.kind);
  const std::string failure = Excerpt(verdict.failure, kMaxQuotedLineBytes);
  if (state == container.probe() && failure == container.probe_failure()) return;
  container.set_probe(state);
  container.set_probe_failure(failure);
  Changed();
}

// A start that was asked for may still take effect, so only a task without one can be run
// elsewhere.
void Task::OnEngineOutage() {
  if (may_have_started_ || abandoned_ || phase() == v1::PHASE_STOPPED) return;
  const std::string reason = absl::StrCat(
      "DockerTimeoutError: the host's container engine did not answer for ",
      ShortDuration(kEngineOutageLimit), ", and none of the task's containers was started");
  const bool was_stopping = phase() == v1::PHASE_STOPPING;
  Stop(v1::STOP_CAUSE_ENGINE_UNAVAILABLE, reason);
  for (int index = 0; index < spec_->container_count(); ++index) {
    if (status(index).phase() != v1::PHASE_STOPPED) EndContainer(index, was_stopping ? "" : reason);
  }
  abandoned_ = true;
  releasing_ = false;
  Wake();
}

void Task::OnStorageExceeded(int64_t used_bytes) {
  constexpr int64_t kOneMib = 1 << 20;
  Stop(v1::STOP_CAUSE_STORAGE_EXCEEDED,
       absl::StrCat("EphemeralStorageError: the task used ",
                    WithCommas((used_bytes + kOneMib - 1) / kOneMib), " MiB, and its limit is ",
                    WithCommas(spec_->StorageLimitBytes() / kOneMib),
                    " MiB; raise ephemeralStorage.sizeInGiB, or write to a named volume"));
}

void Task::OnUsage(UsageReading reading) {
  if (phase() == v1::PHASE_STOPPED) return;
  if (meter_ == nullptr) meter_ = std::make_unique<UsageMeter>();
  if (!meter_->Record(std::move(reading), context_.clock.Now(), progress_)) return;
  unsaved_ = true;
  Wake();
}

void Task::OnReleased() {
  if (phase() == v1::PHASE_STOPPED) return;
  if (progress_.has_usage()) {
    *status().mutable_usage() = SummaryOf(progress_.usage(), status().execution_stopped_at());
  }
  meter_ = nullptr;
  status().set_phase(v1::PHASE_STOPPED);
  Changed();
}

void Task::OnRemoved() {
  removed_ = true;
  Wake();
}

}  // namespace berth::agent
