#include "tests/agent/fakes.h"

#include "base/check.h"

namespace berth::agent {

void FakeClock::Advance(absl::Duration duration) {
  const absl::Duration end = elapsed_ + duration;
  while (timers_.NextDue() <= end) {
    elapsed_ = timers_.NextDue();
    timers_.RunOne(elapsed_);
  }
  elapsed_ = end;
}

void FakeStore::SaveInstance(const v1::SavedInstance& saved) {
  writes.Do([this, saved] { instance = saved; });
}

void FakeStore::SaveTask(const TaskSpec& spec, const v1::TaskProgress& progress,
                         std::function<void(const absl::Status&)> done) {
  v1::SavedTask task;
  *task.mutable_assignment() = spec.assignment;
  *task.mutable_definition() = *spec.definition;
  *task.mutable_progress() = progress;
  writes.Do([this, task, done = std::move(done)] {
    if (is_full) return done(absl::ResourceExhaustedError("No space left on device"));
    tasks[task.assignment().task_id()] = task;
    done(absl::OkStatus());
  });
}

void FakeStore::EraseTask(const std::string& task_id) {
  writes.Do([this, task_id] { tasks.erase(task_id); });
}

void FakeStore::RetireTask(const std::string& task_id, const std::string& outcome) {
  writes.Do([this, task_id, outcome] {
    if (is_full) return;
    ledger += outcome;
    tasks.erase(task_id);
  });
}

void FakeStore::ReplaceLedger(const std::string& bytes) {
  writes.Do([this, bytes] { ledger = bytes; });
}

void FakeStore::EraseInstance() {
  writes.Do([this] { instance.Clear(); });
}

SavedState FakeStore::Load() const {
  SavedState state{.instance = instance, .ledger = ledger};
  for (const auto& [id, task] : tasks) state.tasks.push_back(task);
  return state;
}

void FakeServer::Open(Observer& observer) {
  observer_ = &observer;
  dials.push_back(clock_.Now());
  if (!is_up) HangUp();
}

void FakeServer::Send(const v1::AgentMessage& message) {
  if (is_up && !is_silent) wire_.Do([this, message] { Receive(message); });
}

void FakeServer::Close() {
  observer_ = nullptr;
  welcomed_ = false;
  wire_.Forget();
}

void FakeServer::Assign(const std::string& task_id, const TaskDefinition& definition,
                        const v1::Assignment& extras) {
  desired_[task_id] = {.definition = definition, .extras = extras};
  if (IsConnected()) SendAssignments(task_id);
}

void FakeServer::Stop(const std::string& task_id) {
  desired_[task_id].stop = true;
  if (IsConnected()) SendAssignments(task_id);
}

void FakeServer::Deliver(v1::ServerMessage message) {
  if (message.store_id().empty()) {
    message.set_store_id(store_id);
    message.set_epoch(epoch);
    message.set_generation(generation_);
  }
  wire_.Do([this, message]() mutable { observer_->OnMessage(message); });
}

void FakeServer::Dismiss(v1::Dismissal::Reason reason) {
  v1::ServerMessage message;
  message.mutable_dismissal()->set_reason(reason);
  message.mutable_dismissal()->set_message("go away");
  Deliver(message);
}

void FakeServer::HangUp() {
  if (observer_ == nullptr) return;
  wire_.Do([this] { observer_->OnClosed(absl::UnavailableError("hung up")); });
}

void FakeServer::Receive(const v1::AgentMessage& message) {
  BERTH_CHECK(message.has_hello() ? !welcomed_ : welcomed_ && message.generation() == generation_);
  v1::ServerMessage answer;
  if (message.has_hello()) {
    hellos.push_back(message.hello());
    ++generation_;
    welcomed_ = true;
    answer.mutable_welcome()->set_heartbeat_millis(5000);
    answer.mutable_welcome()->set_takes_logs(on_logs != nullptr);
    Deliver(answer);
    SendAssignments("");
  } else if (message.has_resync()) {
    ++resyncs;
    SendAssignments("");
  } else if (message.has_heartbeat()) {
    last_heartbeat = message.heartbeat();
    answer.mutable_heartbeat();
    Deliver(answer);
  } else if (message.has_report()) {
    Record(message.report());
    answer.mutable_report_ack()->set_id(message.report().id());
    if (acknowledges) Deliver(answer);
  } else if (message.has_log_batch()) {
    *answer.mutable_log_ack() = on_logs(message.log_batch());
    Deliver(answer);
  } else if (message.has_inventory()) {
    inventories.push_back(message.inventory());
  } else {
    log_data.push_back(message.log_data());
  }
}

void FakeServer::Record(const v1::Report& report) {
  reports.push_back(report);
  for (const v1::TaskStatus& status : report.tasks()) {
    BERTH_CHECK(status.phase() >= statuses[status.task_id()].phase());
    statuses[status.task_id()] = status;
    if (status.phase() == v1::PHASE_STOPPED) desired_.erase(status.task_id());
  }
}

void FakeServer::SendAssignments(const std::string& only_task_id) {
  v1::ServerMessage message;
  v1::Assignments& assignments = *message.mutable_assignments();
  assignments.set_full(only_task_id.empty());
  assignments.set_base_version(version);
  assignments.set_version(++version);
  for (const auto& [id, task] : desired_) {
    if (!assignments.full() && id != only_task_id) continue;
    v1::Assignment& assignment = *assignments.add_tasks() = task.extras;
    assignment.set_task_id(id);
    assignment.set_stop(task.stop);
    assignment.set_started(statuses.contains(id) && statuses[id].phase() == v1::PHASE_RUNNING);
    if (task.stop) continue;
    assignment.set_definition(assignments.definitions_size());
    *assignments.add_definitions() = task.definition;
  }
  Deliver(message);
}

}  // namespace berth::agent
