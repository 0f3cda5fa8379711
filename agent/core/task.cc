#include "agent/core/task.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "agent/core/dependencies.h"
#include "agent/core/redaction.h"
#include "base/text.h"
#include "protocol/firelens.h"
#include "protocol/host_defaults.h"

// This file has a task's decisions. task_images.cc has those about its images, and task_events.cc
// records what the runtime reports.
namespace berth::agent {
namespace {

constexpr size_t kMaxReasonBytes = 1000;

bool HasHostFailedAContainer(const v1::TaskProgress& progress) {
  return std::ranges::any_of(progress.status().containers(), [](const auto& container) {
    return container.phase() == v1::PHASE_STOPPED && !container.has_exit_code() &&
           !container.cannot_start_anywhere();
  });
}

// A task that has passed its ephemeral storage gets no time, in which it would go on writing.
absl::Duration GraceFor(const ContainerDefinition& container, v1::StopCause cause) {
  if (cause == v1::STOP_CAUSE_STORAGE_EXCEEDED) return absl::ZeroDuration();
  return container.has_stop_timeout() ? absl::Seconds(container.stop_timeout())
                                      : kDefaultStopTimeout;
}

// Returns why the definition cannot run on any host. A server refuses such definitions, but an
// older one may have admitted the task or its service.
std::optional<std::string> FlawIn(const TaskSpec& spec) {
  if (HasCircularDependency(spec)) {
    return "DependencyError: containers wait for each other through dependsOn, links or "
           "volumesFrom";
  }
  const std::vector<firelens::Problem> problems = firelens::ProblemsIn(*spec.definition);
  if (problems.empty()) return std::nullopt;
  const firelens::Problem& first = problems.front();
  return absl::StrCat("ResourceInitializationError: ", first.field, " of container ",
                      Quote(spec.container(first.container).name()), ": ", first.text);
}

}  // namespace

v1::TaskProgress Task::NewProgress(const TaskSpec& spec, const std::string& boot_id) {
  v1::TaskProgress progress;
  progress.set_boot_id(boot_id);
  v1::TaskStatus& status = *progress.mutable_status();
  status.set_task_id(spec.id());
  status.set_phase(v1::PHASE_PENDING);
  for (int index = 0; index < spec.container_count(); ++index) {
    v1::ContainerStatus& container = *status.add_containers();
    container.set_phase(v1::PHASE_PENDING);
    if (!spec.ProbesOf(index).empty()) container.set_probe(v1::PROBE_STATE_WAITING);
    progress.add_containers();
  }
  return progress;
}

Task::Task(const Context& context, std::shared_ptr<const TaskSpec> spec, v1::TaskProgress progress)
    : context_(context),
      spec_(std::move(spec)),
      progress_(std::move(progress)),
      pending_calls_(spec_->container_count(), PendingCall::kNone),
      image_pins_(spec_->assignment.image_pins().begin(), spec_->assignment.image_pins().end()),
      pulled_by_pin_(spec_->container_count()),
      sandbox_(context.runtime.Open(spec_, *this)),
      start_timeout_(context.clock),
      unreported_(!progress_.acknowledged()),
      may_have_started_(spec_->assignment.started()) {
  if (progress_.boot_id() != context_.boot_id) {
    Stop(v1::STOP_CAUSE_HOST_FAILURE, "The host rebooted");
  } else if (phase() == v1::PHASE_PENDING) {
    if (const std::optional<std::string> flaw = FlawIn(*spec_)) FailAnywhere(*flaw);
  }
  if (progress_.prepared() && phase() != v1::PHASE_STOPPED) sandbox_->Resume();
  for (int index = 0; index < spec_->container_count(); ++index) {
    if (status(index).runtime_id().empty()) {
      ForgetPinnedPull(index);
      continue;
    }
    may_have_started_ = true;
    if (status(index).phase() == v1::PHASE_STOPPED) continue;
    pending_calls_[index] = PendingCall::kAdopt;
    sandbox_->Adopt(index, status(index).runtime_id());
  }
  // The earlier agent may have gone before the engine was back, and so not have cleaned up.
  if (phase() == v1::PHASE_STOPPED && status().stop_cause() == v1::STOP_CAUSE_ENGINE_UNAVAILABLE) {
    sandbox_->Abandon();
  }
  Wake();
}

void Task::Stop(v1::StopCause cause, absl::string_view reason) {
  if (phase() >= v1::PHASE_STOPPING) return;
  status().set_phase(v1::PHASE_STOPPING);
  status().set_stop_cause(cause);
  status().set_stop_reason(Excerpt(reason, kMaxReasonBytes));
  start_timeout_.Cancel();
  Changed();
}

void Task::FailAnywhere(absl::string_view reason) {
  if (phase() >= v1::PHASE_STOPPING) return;
  for (v1::ContainerStatus& container : *status().mutable_containers()) {
    if (container.phase() == v1::PHASE_PENDING) container.set_cannot_start_anywhere(true);
  }
  Stop(v1::STOP_CAUSE_FAILED_TO_START, reason);
}

void Task::SupplySecrets(v1::TaskSecrets secrets) {
  if (!AwaitsSecrets()) return;
  if (secrets.containers_size() != spec_->container_count()) {
    return FailAnywhere(secrets.error());
  }
  spec_->secrets = std::make_shared<const v1::TaskSecrets>(std::move(secrets));
  Wake();
}

// A container that has been created needs no secrets, because the runtime has stored them.
bool Task::AwaitsSecrets() const {
  return spec_->assignment.needs_secrets() && spec_->secrets == nullptr &&
         std::ranges::any_of(progress_.status().containers(), [](const auto& container) {
           return container.phase() == v1::PHASE_PENDING && container.runtime_id().empty();
         });
}

void Task::Acknowledge() {
  progress_.set_acknowledged(true);
  unsaved_ = true;
  Wake();
}

void Task::Remove() { sandbox_->Remove(); }

void Task::Advance() {
  awake_ = false;
  // Until the runtime has said what became of the adopted containers, the record may be stale.
  if (std::ranges::count(pending_calls_, PendingCall::kAdopt) == 0) {
    if (phase() < v1::PHASE_STOPPING) UpdatePhase();
    if (phase() < v1::PHASE_STOPPING) AdvanceStart();
    if (phase() == v1::PHASE_STOPPING) AdvanceStop();
  }
  if (unsaved_ && !saving_ && !removed_) Save();
}

const v1::TaskStatus& Task::TakeStatusForReport() {
  unreported_ = false;
  return progress_.status();
}

void Task::ReportAgain() {
  unreported_ = true;
  Wake();
}

void Task::AddSampleTo(v1::UsageSamples& samples) const {
  if (meter_ != nullptr) meter_->AddSampleTo(spec_->id(), context_.clock.Now(), samples);
}

// An agent that has lost its records adopts a task that the server knows as RUNNING. The server
// ignores it while it is PENDING, so it stays so until it is probed, and keeps its traffic
// meanwhile. A service's task with a stand-in definition has yet to be told what to probe.
bool Task::AwaitsVerdictAgain(int index) const {
  if (spec_->assignment.has_membership() && !spec_->assignment.has_definition()) return true;
  const v1::ContainerStatus& container = progress_.status().containers(index);
  return spec_->assignment.started() && container.phase() == v1::PHASE_RUNNING &&
         container.probe() == v1::PROBE_STATE_WAITING && container.probe_failure().empty();
}

void Task::UpdatePhase() {
  bool all_pulled = true;
  bool all_started = true;
  std::optional<int> ended;
  for (int index = 0; index < spec_->container_count(); ++index) {
    const bool stopped = status(index).phase() == v1::PHASE_STOPPED;
    const bool excused = stopped && !spec_->IsEssential(index);
    all_pulled &= run(index).pulled() || stopped;
    all_started &= (run(index).started_at() != 0 && !AwaitsVerdictAgain(index)) || excused;
    if (stopped && !excused && !ended) ended = index;
  }
  if (all_pulled && status().pull_stopped_at() == 0) {
    status().set_pull_stopped_at(context_.clock.NowMicros());
    Changed();
  }
  if (all_started && phase() == v1::PHASE_PENDING) {
    status().set_phase(v1::PHASE_RUNNING);
    status().set_started_at(context_.clock.NowMicros());
    Changed();
  }
  if (!ended) return;
  if (run(*ended).started_at() == 0) {
    Stop(v1::STOP_CAUSE_FAILED_TO_START, status(*ended).reason());
  } else if (status(*ended).has_exit_code()) {
    Stop(v1::STOP_CAUSE_ESSENTIAL_EXITED, "Essential container in task exited");
  } else {
    Stop(v1::STOP_CAUSE_HOST_FAILURE, status(*ended).reason());
  }
}

void Task::AdvanceStart() {
  if (status().pull_started_at() == 0) {
    status().set_pull_started_at(context_.clock.NowMicros());
    Changed();
  }
  // The record goes to disk first, so that a crash leaves nothing on the host without an owner.
  if (!progress_.prepared() && !preparing_ && !unsaved_ && !saving_) {
    preparing_ = true;
    sandbox_->Prepare();
  }
  std::optional<int64_t> deadline;
  for (int index = 0; index < spec_->container_count() && phase() < v1::PHASE_STOPPING; ++index) {
    AdvanceContainer(index, deadline);
  }
  if (!deadline) return start_timeout_.Cancel();
  start_timeout_.Set(absl::FromUnixMicros(*deadline) - context_.clock.Now(), [this] { Wake(); });
}

void Task::AdvanceContainer(int index, std::optional<int64_t>& next_deadline) {
  if (pending_calls_[index] != PendingCall::kNone) return;
  if (run(index).restarting()) return StartOnceSaved(index);
  if (status(index).phase() != v1::PHASE_PENDING || AwaitsSecrets()) return;
  if (status(index).runtime_id().empty() && !AdvanceImage(index)) return;

  const Readiness readiness =
      ReadinessToStart(*spec_, progress_, index, context_.clock.NowMicros());
  if (readiness.verdict >= Readiness::Verdict::kNever) {
    // An unmet dependency is the task's own fault, unless the host has failed another container.
    status(index).set_cannot_start_anywhere(!HasHostFailedAContainer(progress_));
    EndContainer(index, readiness.reason);
    if (readiness.verdict == Readiness::Verdict::kTimedOut) {
      Stop(v1::STOP_CAUSE_FAILED_TO_START, readiness.reason);
    }
  } else if (status(index).runtime_id().empty()) {
    if (!progress_.prepared() || !MayCreate(*spec_, progress_, index)) return;
    pending_calls_[index] = PendingCall::kCreate;
    sandbox_->Create(index);
  } else if (readiness.verdict == Readiness::Verdict::kReady) {
    StartOnceSaved(index);
  } else if (readiness.deadline && (!next_deadline || *readiness.deadline < *next_deadline)) {
    next_deadline = readiness.deadline;
  }
}

// A container starts only once its id is on disk, so that the next agent can always find out
// whether it has run.
void Task::StartOnceSaved(int index) {
  if (unsaved_ || saving_) return;
  pending_calls_[index] = PendingCall::kStart;
  if (!last_save_.ok()) return OnStartFailed(index, last_save_);
  may_have_started_ = true;
  sandbox_->Start(index, run(index).started_at());
}

void Task::AdvanceStop() {
  bool all_stopped = true;
  for (int index = 0; index < spec_->container_count(); ++index) {
    StopContainer(index);
    all_stopped &= status(index).phase() == v1::PHASE_STOPPED;
  }
  // An abandoned task is on disk as stopping first, so that no later agent starts it.
  if (!all_stopped || releasing_ || (abandoned_ ? unsaved_ || saving_ : preparing_)) return;
  if (status().execution_stopped_at() == 0) {
    status().set_execution_stopped_at(context_.clock.NowMicros());
  }
  releasing_ = true;
  if (abandoned_ && last_save_.ok()) return sandbox_->Abandon();
  sandbox_->Release();
}

void Task::StopContainer(int index) {
  if (status(index).phase() == v1::PHASE_STOPPED) return;
  if (pending_calls_[index] != PendingCall::kNone && pending_calls_[index] != PendingCall::kPull)
    return;
  if (status(index).phase() == v1::PHASE_PENDING || run(index).restarting()) {
    return EndContainer(index, status(index).reason());
  }
  if (!MayStop(*spec_, progress_, index)) return;

  const absl::Time now = context_.clock.Now();
  if (run(index).kill_at() == 0) {
    const absl::Duration timeout = GraceFor(spec_->container(index), status().stop_cause());
    run(index).set_kill_at(absl::ToUnixMicros(now + timeout));
    unsaved_ = true;
  }
  pending_calls_[index] = PendingCall::kStop;
  sandbox_->Stop(index,
                 std::max(absl::FromUnixMicros(run(index).kill_at()) - now, absl::ZeroDuration()));
}

void Task::EndContainer(int index, absl::string_view reason) {
  pending_calls_[index] = PendingCall::kNone;
  run(index).set_restarting(false);
  status(index).set_phase(v1::PHASE_STOPPED);
  status(index).set_reason(Excerpt(Redacted(reason, spec_->SecretsOf(index)), kMaxReasonBytes));
  // The task may go on without this container, whose ports then answer no more.
  if (phase() < v1::PHASE_STOPPING && !spec_->IsEssential(index) &&
      status(index).probe() != v1::PROBE_STATE_UNSPECIFIED) {
    OnProbed(index, {.kind = ProbeVerdict::Kind::kFails, .failure = "the container has stopped"});
  }
  Changed();
}

void Task::FailContainer(int index, absl::string_view prefix, const absl::Status& why) {
  status(index).set_cannot_start_anywhere(absl::IsInvalidArgument(why));
  EndContainer(index, absl::StrCat(prefix, ": ", why.message()));
}

void Task::Changed() {
  unsaved_ = unreported_ = true;
  Wake();
}

// A failed save blocks only the starts of containers, because a host with a full disk must still be
// able to stop and report its tasks.
void Task::Save() {
  unsaved_ = false;
  saving_ = true;
  context_.store.SaveTask(*spec_, progress_, [this](const absl::Status& result) {
    saving_ = false;
    last_save_ = result;
    Wake();
  });
}

void Task::Wake() {
  if (!std::exchange(awake_, true)) context_.wake(*this);
}

}  // namespace berth::agent
