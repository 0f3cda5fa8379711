#include <algorithm>

#include "absl/strings/str_cat.h"
#include "agent/core/task.h"
#include "agent/reasons.h"
#include "base/text.h"

// This file records the runtime's results in a task's progress. task.cc acts on them.
namespace berth::agent {
namespace {

using State = ContainerFacts::State;

constexpr absl::Duration kDefaultRestartAttemptPeriod = absl::Seconds(300);
constexpr absl::string_view kOutOfMemory = "OutOfMemoryError: Container killed due to memory usage";

bool EarnsRestart(const ContainerDefinition& container, const ContainerFacts& exit) {
  const auto& policy = container.restart_policy();
  const absl::Duration period = policy.has_restart_attempt_period()
                                    ? absl::Seconds(policy.restart_attempt_period())
                                    : kDefaultRestartAttemptPeriod;
  return policy.enabled() && std::ranges::count(policy.ignored_exit_codes(), exit.exit_code) == 0 &&
         absl::Microseconds(exit.finished_at - exit.started_at) >= period;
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

void Task::OnPulled(int index, const absl::StatusOr<std::string>& digest) {
  if (calls_[index] != Call::kPull) return;
  if (!digest.ok()) {
    return EndContainer(index,
                        absl::StrCat("CannotPullContainerError: ", digest.status().message()));
  }
  calls_[index] = Call::kNone;
  run(index).set_pulled(true);
  status(index).set_image_digest(Printable(*digest));
  Changed();
}

void Task::OnCreated(int index, const absl::StatusOr<std::string>& runtime_id) {
  if (!runtime_id.ok()) {
    return EndContainer(
        index, absl::StrCat("CannotCreateContainerError: ", runtime_id.status().message()));
  }
  calls_[index] = Call::kNone;
  status(index).set_runtime_id(Printable(*runtime_id));
  Changed();
}

void Task::OnStartFailed(int index, const absl::Status& why) {
  if (calls_[index] != Call::kStart) return;
  // After a restart the agent may no longer have the secrets, so it cannot redact the error.
  const bool unredactable = spec_->assignment.needs_secrets() && spec_->secrets == nullptr;
  EndContainer(index, absl::StrCat("CannotStartContainerError: ",
                                   unredactable ? "the engine's words may hold a secret; its own "
                                                  "log on the host has them"
                                                : why.message()));
}

void Task::OnFacts(int index, const ContainerFacts& facts) {
  if (status(index).phase() == v1::PHASE_STOPPED) return;
  if (calls_[index] == Call::kAdopt) {
    calls_[index] = Call::kNone;
    Wake();
  }
  if (facts.state == State::kGone) {
    return EndContainer(index, "The container was removed from the host by something else");
  }
  if (facts.state == State::kCreated) return;

  if (facts.started_at != run(index).started_at()) {
    if (calls_[index] == Call::kStart) calls_[index] = Call::kNone;
    run(index).set_started_at(facts.started_at);
    run(index).set_restarting(false);
    status(index).set_phase(v1::PHASE_RUNNING);
    status(index).clear_exit_code();
    status(index).clear_reason();
    status(index).mutable_bindings()->Assign(facts.bindings.begin(), facts.bindings.end());
    Changed();
  } else if (run(index).restarting()) {
    return;
  }
  if (facts.state == State::kRunning) {
    NoteRunning(index, facts);
  } else {
    NoteExit(index, facts);
  }
}

void Task::NoteRunning(int index, const ContainerFacts& facts) {
  // As in ECS, a check that only the image declares does not count.
  if (!spec_->container(index).has_health_check() || facts.health == status(index).health()) return;
  status(index).set_health(facts.health);
  Changed();
}

void Task::NoteExit(int index, const ContainerFacts& facts) {
  absl::string_view reason = facts.out_of_memory && facts.exit_code != 0 ? kOutOfMemory : "";
  if (reason.empty() && spec_->IsEssential(index) &&
      status().stop_cause() == v1::STOP_CAUSE_ESSENTIAL_EXITED) {
    reason = kStoppedWithItsTask;
  }
  status(index).set_exit_code(facts.exit_code);
  if (phase() >= v1::PHASE_STOPPING || !EarnsRestart(spec_->container(index), facts)) {
    EndContainer(index, reason);
    const auto has_ended = [](const auto& other) { return other.phase() == v1::PHASE_STOPPED; };
    if (std::ranges::all_of(status().containers(), has_ended)) {
      status().set_execution_stopped_at(facts.finished_at);
    }
    return;
  }
  run(index).set_restarting(true);
  run(index).set_restarted_at(context_.clock.NowMicros());
  status(index).set_reason(std::string(reason));
  status(index).set_restart_count(status(index).restart_count() + 1);
  status(index).clear_health();
  Changed();
}

void Task::OnReleased() {
  status().set_phase(v1::PHASE_STOPPED);
  Changed();
}

void Task::OnRemoved() {
  removed_ = true;
  Wake();
}

}  // namespace berth::agent
