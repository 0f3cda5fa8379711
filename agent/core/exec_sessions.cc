#include "agent/core/exec_sessions.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "protocol/exec_limits.h"

namespace berth::agent {
namespace {}  // namespace

void ExecSessions::Handle(const v1::ExecOrder& order) {
  if (order.has_start()) {
    const absl::Status started = Start(order.session_id(), order.start());
    if (!started.ok()) SendError(order.session_id(), started.message());
    return;
  }
  const auto found = sessions_.find(order.session_id());
  if (found == sessions_.end()) return;
  Running& running = found->second;
  if (order.has_input()) {
    running.process->Send(order.input());
  } else if (order.has_end_input()) {
    running.process->EndInput();
  } else if (order.has_responses_taken()) {
    running.responses_ahead -= std::min(order.responses_taken(), running.responses_ahead);
    on_ready_();
  } else if (order.has_cancel()) {
    sessions_.erase(found);
  }
}

absl::Status ExecSessions::Start(uint64_t id, const ::berth::v1::ExecStart& start) {
  if (sessions_.size() >= kMaxSessions) {
    return absl::ResourceExhaustedError(absl::StrCat("the task's host has ", kMaxSessions,
                                                     " exec sessions already; close one first"));
  }
  Task* task = tasks_.Find(start.task());
  const std::optional<int> index =
      task == nullptr ? std::nullopt : task->spec().IndexOf(start.container());
  if (!index || task->progress().status().containers(*index).phase() != v1::PHASE_RUNNING) {
    return absl::FailedPreconditionError(
        absl::StrCat("container ", Quote(start.container()), " is not running"));
  }
  std::unique_ptr<Process> process = task->sandbox().Exec(
      task->progress().status().containers(*index).runtime_id(), start, on_ready_);
  if (process == nullptr) {
    return absl::FailedPreconditionError(
        "the task's host is simulated, so it has no container to run a command in");
  }
  sessions_[id] = {.task = task, .process = std::move(process)};
  return absl::OkStatus();
}

void ExecSessions::SendResponses() {
  for (auto it = sessions_.begin(); it != sessions_.end();) {
    it = SendResponses(it->first, it->second) ? std::next(it) : sessions_.erase(it);
  }
}

bool ExecSessions::SendResponses(uint64_t id, Running& running) {
  for (; running.responses_ahead < kMaxExecMessagesAhead; ++running.responses_ahead) {
    std::optional<absl::StatusOr<::berth::v1::ExecResponse>> response = running.process->Take();
    if (!response) break;
    if (!response->ok()) {
      SendError(id, response->status().message());
      return false;
    }
    v1::AgentMessage message;
    message.mutable_exec()->set_session_id(id);
    *message.mutable_exec()->mutable_response() = **std::move(response);
    link_.Send(message);
    if (message.exec().response().has_exit_code()) return false;
  }
  return true;
}

void ExecSessions::Forget(const Task& task) {
  for (auto it = sessions_.begin(); it != sessions_.end();) {
    const bool is_its = it->second.task == &task;
    if (is_its) SendError(it->first, "the task has stopped, and was removed from its host");
    it = is_its ? sessions_.erase(it) : std::next(it);
  }
}

void ExecSessions::SendError(uint64_t id, absl::string_view error) {
  v1::AgentMessage message;
  message.mutable_exec()->set_session_id(id);
  message.mutable_exec()->set_error(Excerpt(error, kMaxRuntimeErrorBytes));
  link_.Send(message);
}

}  // namespace berth::agent
