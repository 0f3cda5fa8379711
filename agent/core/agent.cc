#include "agent/core/agent.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "agent/core/exec_sessions.h"
#include "agent/core/identity.h"
#include "agent/core/inventory.h"
#include "base/crypto.h"
#include "base/status.h"
#include "base/text.h"
#include "protocol/agent_features.h"

namespace berth::agent {
namespace {

// A server of release 0.1.0 withholds each of these from an agent that does not name it.
constexpr const char* kFeatures[] = {"inventory", "secrets", "exec"};

// Only a new instance, on a host where no task has left a trace, has nothing to have forgotten.
int64_t StartOfNewLedger(const v1::SavedInstance& instance, const Agent::Settings& settings,
                         int64_t now) {
  return instance.store_id().empty() && !instance.has_takeover() && settings.found.empty() ? 0
                                                                                           : now;
}

}  // namespace

Agent::Agent(Environment env, Settings settings, SavedState saved)
    : env_(env),
      describe_host_(std::move(settings.describe_host)),
      instance_(std::move(saved.instance)),
      work_timer_(env.clock),
      ledger_(env.store, std::move(saved.ledger), settings.retention.outcomes,
              StartOfNewLedger(instance_, settings, env.clock.NowMicros()), env.clock.NowMicros()),
      tasks_(*this, env.clock, env.runtime, env.store, ledger_, std::move(settings.boot_id),
             settings.retention),
      logs_(env.clock, [this] { OnWork(); }),
      session_(*this, env.clock, env.link, settings.seed) {
  // If the time of an interruption notice has passed and the host is still here, the host was
  // either restarted or spared, so the notice no longer applies.
  if (instance_.interrupt_at() < env.clock.NowMicros()) instance_.clear_interrupt_at();
  tasks_.Restore(std::move(saved.tasks));
  tasks_.NoteFound(std::move(settings.found), instance_.instance_id());
}

Agent::~Agent() = default;

void Agent::GoOnline() {
  if (lifecycle_ == Lifecycle::kActive) session_.Resume();
}

void Agent::GoOffline() {
  session_.Pause();
  DropStreams();
}

void Agent::ReportGpuFault(v1::GpuFault fault) {
  // Keep at most one unsent fault for each device, so that the list stays bounded while the server
  // is unreachable.
  const auto& faults = instance_.gpu_faults();
  const auto same_device = [&](const auto& other) { return other.gpu_id() == fault.gpu_id(); };
  if (lifecycle_ != Lifecycle::kActive ||
      std::any_of(faults.begin() + faults_in_flight_, faults.end(), same_device)) {
    return;
  }
  *instance_.add_gpu_faults() = std::move(fault);
  SaveInstance();
  OnWork();
}

void Agent::ReportInterruption(absl::Time time) {
  const int64_t micros = absl::ToUnixMicros(std::max(time, env_.clock.Now()));
  const int64_t waiting = instance_.interrupt_at();
  if (lifecycle_ != Lifecycle::kActive || (waiting != 0 && waiting <= micros)) return;
  instance_.set_interrupt_at(micros);
  SaveInstance();
  OnWork();
}

void Agent::ReportDiskShortage(std::string shortage) {
  disk_shortage_ = std::move(shortage);
  OnWork();
}

void Agent::ReportEngineProblem(std::string problem) {
  engine_problem_ = std::move(problem);
  OnWork();
}

void Agent::SaveInstance() {
  saved_commit_ = instance_.commit();
  env_.store.SaveInstance(instance_);
}

void Agent::SaveCommit() {
  if (instance_.commit() != saved_commit_) SaveInstance();
}

void Agent::WatchFirewall(const v1::FirewallWatch& watch) {
  if (!session_.IsWelcomed()) return;
  v1::AgentMessage message;
  *message.mutable_firewall_watch() = watch;
  session_.Send(message);
}

bool Agent::AskForTags(const std::string& task_id) {
  if (!session_.IsWelcomed()) return false;
  v1::AgentMessage message;
  message.mutable_tags_query()->set_task_id(task_id);
  session_.Send(message);
  return true;
}

void Agent::SetLeftovers(std::vector<v1::HeldTask> leftovers) {
  leftovers_ = std::move(leftovers);
  if (session_.IsWelcomed()) SendInventory();
}

void Agent::FillHello(v1::Hello& hello) {
  describe_host_(hello);
  hello.set_disk_shortage(disk_shortage_sent_ = disk_shortage_);
  hello.set_engine_problem(engine_problem_sent_ = engine_problem_);
  hello.set_has_unstored_output(unstored_output_sent_ = logs_.HasUnstoredOutput());
  hello.set_instance_id(instance_.instance_id());
  hello.set_host_key(instance_.host_key());
  hello.set_credential(instance_.credential());
  hello.set_seat(SeatOf(instance_.home()));
  hello.set_copied_from(instance_.copied_from());
  if (instance_.has_takeover()) *hello.mutable_takeover() = instance_.takeover();
  if (!instance_.recovery_key().empty())
    hello.set_recovery_digest(Sha256(instance_.recovery_key()));
  hello.set_revocations(instance_.revocations());
  if (!instance_.store_id().empty()) {
    v1::StorePosition& last_seen = *hello.mutable_last_seen();
    last_seen.set_store_id(instance_.store_id());
    last_seen.set_epoch(instance_.epoch());
    last_seen.set_commit(instance_.commit());
    last_seen.set_hosts_joined(instance_.hosts_joined());
  }
  hello.set_has_leftovers(!leftovers_.empty());
  for (const char* feature : kFeatures) hello.add_features(feature);
  hello.add_features(std::string(kOverridesFeature));
  if (tasks_.HasUnacknowledged()) {
    hello.set_store_id(instance_.store_id());
    hello.set_epoch(instance_.epoch());
  }
}

absl::Status Agent::OnWelcome(const v1::ServerMessage& message) {
  const bool same_store = message.store_id() == instance_.store_id();
  if (!same_store && tasks_.HasUnacknowledged()) {
    return absl::FailedPreconditionError(
        absl::StrCat("the server has store ", Quote(message.store_id()),
                     ", but this host's tasks came from store ", Quote(instance_.store_id())));
  }
  if (same_store && message.epoch() < instance_.epoch()) {
    return absl::FailedPreconditionError(absl::StrCat("the server is at epoch ", message.epoch(),
                                                      ", but this host has seen epoch ",
                                                      instance_.epoch(), " of the same store"));
  }
  const std::string& arn = message.welcome().instance_arn();
  const bool same_epoch = same_store && message.epoch() == instance_.epoch();
  instance_.set_commit(std::max(same_epoch ? instance_.commit() : 0, message.commit()));
  if (!same_store) instance_.clear_hosts_joined();
  if (!same_epoch || arn != instance_.instance_arn()) {
    instance_.clear_takeover();
    instance_.clear_copied_from();
    instance_.set_instance_arn(arn);
    instance_.set_store_id(message.store_id());
    instance_.set_epoch(message.epoch());
    SaveInstance();
  }
  assignments_version_.reset();
  outcomes_since_ = 0;
  owes_inventory_ = false;
  report_in_flight_ = false;
  faults_in_flight_ = 0;
  logs_.OnWelcome(message.welcome());
  tasks_.ReportUnacknowledgedAgain();
  OnWork();
  env_.observer.OnWelcomed(message.welcome());
  return absl::OkStatus();
}

absl::Status Agent::OnMessage(v1::ServerMessage& message) {
  instance_.set_commit(std::max(instance_.commit(), message.commit()));
  if (message.has_assignments()) return OnAssignments(*message.mutable_assignments());
  if (message.has_inventory_request()) {
    outcomes_since_ = message.inventory_request().outcomes_since();
    SendInventory();
  }
  if (message.has_report_ack()) OnReportAck(message.report_ack());
  if (message.has_tags_answer()) env_.observer.OnTags(message.tags_answer());
  if (message.has_credential()) {
    instance_.set_credential(message.credential());
    SaveInstance();
  }
  if (message.has_revocations() && message.revocations() != instance_.revocations()) {
    instance_.set_revocations(message.revocations());
    SaveInstance();
  }
  if (message.hosts_joined() > instance_.hosts_joined()) {
    instance_.set_hosts_joined(message.hosts_joined());
    SaveInstance();
  }
  if (message.has_firewall_update()) env_.observer.OnFirewallUpdate(message.firewall_update());
  if (message.has_prefetch()) OnPrefetch(message.prefetch());
  if (message.has_volume_list()) OnVolumeList(message.volume_list());
  if (message.has_log_ack()) logs_.OnAck(message.log_ack());
  if (message.has_log_open()) RefuseLogOpen(message.log_open());
  if (message.has_exec()) {
    if (execs_ == nullptr)
      execs_ = std::make_unique<ExecSessions>(tasks_, session_, [this] { OnWork(); });
    execs_->Handle(message.exec());
  }
  return absl::OkStatus();
}

void Agent::OnDisconnected(const absl::Status& why) {
  DropStreams();
  env_.observer.OnDisconnected(why);
}

void Agent::OnDismissed(const v1::Dismissal& dismissal) {
  DropStreams();
  // A server of release 0.1.0 knows nothing of takeovers, and refuses one for another reason.
  if (dismissal.reason() == v1::Dismissal::REASON_NOT_ITS_INSTANCE || instance_.has_takeover()) {
    lifecycle_ = Lifecycle::kFinished;
    instance_.set_disowned(true);
    SaveInstance();
    return env_.observer.OnFinished(absl::AbortedError(Printable(dismissal.message())));
  }
  if (dismissal.reason() == v1::Dismissal::REASON_DEREGISTERED) {
    lifecycle_ = Lifecycle::kDeregistered;
    tasks_.StopAndRemoveAll();
    return OnWork();
  }
  lifecycle_ = Lifecycle::kFinished;
  env_.observer.OnFinished(absl::FailedPreconditionError(
      absl::StrCat("the server turned this agent away: ", Printable(dismissal.message()))));
}

absl::Status Agent::OnAssignments(v1::Assignments& assignments) {
  if (assignments.full()) {
    if (assignments_version_ > assignments.version()) return absl::OkStatus();
  } else if (!assignments_version_) {
    return absl::OkStatus();
  } else if (assignments.base_version() != *assignments_version_) {
    assignments_version_.reset();
    v1::AgentMessage message;
    message.mutable_resync();
    session_.Send(message);
    return absl::OkStatus();
  }
  if (!assignments.tasks().empty()) SaveCommit();
  RETURN_IF_ERROR(tasks_.Assign(assignments));
  assignments_version_ = assignments.version();
  if (assignments.more()) {
    v1::AgentMessage message;
    message.mutable_more_assignments();
    session_.Send(message);
  }
  return absl::OkStatus();
}

void Agent::OnReportAck(const v1::ReportAck& ack) {
  if (!report_in_flight_ || ack.id() != last_report_id_) return;
  report_in_flight_ = false;
  if (faults_in_flight_ > 0) {
    instance_.mutable_gpu_faults()->DeleteSubrange(0, std::exchange(faults_in_flight_, 0));
    SaveInstance();
  }
  if (interruption_in_flight_ != 0 && interruption_in_flight_ == instance_.interrupt_at()) {
    instance_.clear_interrupt_at();
    SaveInstance();
  }
  if (tasks_.HasReportedStopped()) SaveCommit();
  tasks_.Acknowledge();
  OnWork();
}

void Agent::OnVolumeList(const v1::VolumeList& list) {
  volume_watch_ = env_.runtime.WatchVolumes(list, [this](const v1::VolumeReport& report) {
    v1::AgentMessage message;
    *message.mutable_volume_report() = report;
    session_.Send(message);
  });
}

void Agent::OnPrefetch(const v1::Prefetch& request) {
  v1::AgentMessage answer;
  *answer.mutable_prefetched() = request.subject();
  env_.runtime.Prefetch(request, [this, answer]() mutable {
    if (session_.IsWelcomed()) session_.Send(answer);
  });
}

// Without an answer, the server's client would wait for ever.
void Agent::RefuseLogOpen(const v1::LogOpen& open) {
  v1::AgentMessage message;
  v1::LogData& data = *message.mutable_log_data();
  data.set_stream_id(open.stream_id());
  data.set_end(true);
  data.set_error("the host keeps the output until the server has been upgraded, and then sends it");
  session_.Send(message);
}

void Agent::OnForget(const Task& task) {
  logs_.Forget(task);
  if (execs_ != nullptr) execs_->Forget(task);
}

void Agent::DropStreams() {
  execs_ = nullptr;
  volume_watch_ = nullptr;
}

void Agent::OnWork() {
  if (std::exchange(work_is_due_, true)) return;
  work_timer_.Set(absl::ZeroDuration(), [this] { Work(); });
}

void Agent::Work() {
  if (lifecycle_ == Lifecycle::kFinished) return;
  tasks_.Advance();
  work_is_due_ = false;
  if (logs_.Advance()) tasks_.RemoveExpired();
  if (session_.IsWelcomed()) {
    if (owes_inventory_) SendInventory();
    SendReport();
    SendLogs();
    if (execs_ != nullptr) execs_->SendResponses();
  } else if (lifecycle_ == Lifecycle::kDeregistered && tasks_.empty()) {
    lifecycle_ = Lifecycle::kFinished;
    env_.store.EraseInstance();
    env_.observer.OnFinished(absl::OkStatus());
  }
}

void Agent::SendInventory() {
  // A restored server would book a task that has ended beside the one that took its place.
  owes_inventory_ = !tasks_.KnowsOutcomesOfFound();
  if (owes_inventory_) return;
  std::vector<v1::HeldTask> held = tasks_.Inventory();
  held.insert(held.begin(), leftovers_.begin(), leftovers_.end());
  OutcomeLedger::Listing outcomes = ledger_.List(outcomes_since_);
  for (v1::HeldTask& ended : outcomes.tasks) {
    if (tasks_.Find(ended.status().task_id()) == nullptr) held.push_back(std::move(ended));
  }
  std::vector<v1::Inventory> parts = InventoryParts(std::move(held));
  parts.back().set_complete_since(outcomes.complete_since);
  parts.back().set_now(env_.clock.NowMicros());
  for (v1::Inventory& part : parts) {
    v1::AgentMessage message;
    *message.mutable_inventory() = std::move(part);
    session_.Send(message);
  }
}

void Agent::SendLogs() {
  std::optional<v1::LogBatch> batch = logs_.TakeBatch();
  if (!batch) return;
  v1::AgentMessage message;
  *message.mutable_log_batch() = *std::move(batch);
  session_.Send(message);
}

void Agent::SendReport() {
  if (report_in_flight_) return;
  v1::AgentMessage message;
  v1::Report& report = *message.mutable_report();
  tasks_.FillReport(report);
  *report.mutable_gpu_faults() = instance_.gpu_faults();
  if (disk_shortage_ != disk_shortage_sent_) {
    report.set_disk_shortage(disk_shortage_sent_ = disk_shortage_);
  }
  if (engine_problem_ != engine_problem_sent_) {
    report.set_engine_problem(engine_problem_sent_ = engine_problem_);
  }
  if (logs_.HasUnstoredOutput() != unstored_output_sent_)
    report.set_has_unstored_output(unstored_output_sent_ = !unstored_output_sent_);
  interruption_in_flight_ = instance_.interrupt_at();
  if (interruption_in_flight_ != 0) {
    // Send the time left and not the deadline, because the server's clock may differ from ours.
    const absl::Duration left = absl::FromUnixMicros(interruption_in_flight_) - env_.clock.Now();
    report.set_interruption_seconds(
        static_cast<int32_t>(std::clamp<int64_t>(absl::ToInt64Seconds(left), 0, INT32_MAX)));
  } else if (report.tasks().empty() && report.gpu_faults().empty() && !report.has_disk_shortage() &&
             !report.has_engine_problem() && !report.has_has_unstored_output()) {
    return;
  }
  report.set_id(++last_report_id_);
  report_in_flight_ = true;
  faults_in_flight_ = report.gpu_faults_size();
  session_.Send(message);
  for (const v1::TaskStatus& status : report.tasks()) env_.observer.OnReported(status);
}

}  // namespace berth::agent
