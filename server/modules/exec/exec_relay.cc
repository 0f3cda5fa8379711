#include "server/modules/exec/exec_relay.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "base/text.h"
#include "protocol/exec_limits.h"
#include "server/modules/agents/reports.h"
#include "server/modules/exec/exec_rules.h"
#include "server/rpc/errors.h"

namespace berth::exec {
namespace {

using agent::v1::ExecOrder;

AuditEntry EntryFor(const char* action, const CallerPtr& caller, const v1::ExecStart& start,
                    const absl::Status& outcome) {
  AuditEntry entry{.caller = caller, .action = action, .outcome = outcome};
  entry.subjects = {{"cluster", start.cluster()},
                    {"task", start.task()},
                    {"container", start.container()},
                    {"command", CommandLine(start)}};
  // Truncate the values, because a refused request can have ones of any length.
  for (auto& [name, value] : entry.subjects) value = value.substr(0, kMaxExecCommandBytes);
  return entry;
}

}  // namespace

ExecRelay::ExecRelay(const Call& call, agents::AgentHub& agents, Outbox& outbox,
                     const SecurityContext& security)
    : call_(call), agents_(agents), outbox_(outbox), security_(security) {
  agents.OnMessage(agent::v1::AgentMessage::kExec, [this](const Instance& from,
                                                          agent::v1::AgentMessage& message) {
    const agent::v1::ExecNews& news = message.exec();
    const auto found = sessions_.find(news.session_id());
    if (found == sessions_.end() || found->second.instance != from.id) return;
    if (const std::optional<absl::Status> ending = OnAgentMessage(found->second, news)) {
      End(found->second, *ending,
          ending->ok() ? std::optional(news.response().exit_code()) : std::nullopt);
    }
  });
}

ExecRelay::~ExecRelay() {
  for (const auto& [id, session] : sessions_) {
    AuditEnd(session, absl::UnavailableError("the server stopped"), std::nullopt);
  }
}

void ExecRelay::Handle(const StreamEvent& event) {
  const auto known = session_ids_.find(event.peer.get());
  if (known == session_ids_.end()) {
    if (event.type != StreamEvent::kClosed) session_ids_[event.peer.get()] = Open(event);
    return;
  }
  const auto found = sessions_.find(known->second);
  if (event.type == StreamEvent::kClosed) session_ids_.erase(known);
  if (found == sessions_.end()) return;
  if (const std::optional<absl::Status> ending = OnClientEvent(found->second, event)) {
    End(found->second, *ending);
  }
}

uint64_t ExecRelay::Open(const StreamEvent& event) {
  const auto refuse = [&](const absl::Status& why) {
    outbox_.Add([client = event.peer, why] { client->Close(why); });
    return uint64_t{0};
  };
  const auto* request = static_cast<const v1::ExecRequest*>(event.message.get());
  if (request == nullptr || !request->has_start()) {
    return refuse(InvalidParameter("start", "is missing from the first message"));
  }
  Session session{
      .id = last_id_ + 1, .client = event.peer, .caller = event.caller, .start = request->start()};
  const absl::Status routed = Route(session);
  AuditEntry entry = EntryFor("Exec", session.caller, session.start, routed);
  if (routed.ok()) entry.subjects.emplace_back("session", absl::StrCat(session.id));
  security_.Audit(std::move(entry));
  if (!routed.ok()) return refuse(routed);
  ExecOrder order;
  *order.mutable_start() = session.start;
  SendToAgent(session, std::move(order));
  sessions_[++last_id_] = std::move(session);
  return last_id_;
}

absl::Status ExecRelay::Route(Session& session) const {
  ASSIGN_OR_RETURN(const TaskPtr task, NormalizeExecStart(call_, session.start));
  session.instance = task->placement->instance;
  session.generation = agents_.GenerationOf(session.instance);
  if (session.generation == 0) {
    return absl::UnavailableError(absl::StrCat("the agent on ", task->placement->host->host_id,
                                               " is disconnected; try again when it is back"));
  }
  if (sessions_.size() < kMaxSessions) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat("there are already ", kMaxSessions, " exec sessions; close one first"));
}

std::optional<absl::Status> ExecRelay::OnClientEvent(Session& session, const StreamEvent& event) {
  ExecOrder order;
  if (event.type == StreamEvent::kClosed) return absl::CancelledError("the connection closed");
  if (event.type == StreamEvent::kDrained) {
    if (session.responses_ahead == 0) return std::nullopt;
    order.set_responses_taken(std::exchange(session.responses_ahead, 0));
  } else if (event.type == StreamEvent::kInputEnded) {
    order.set_end_input(true);
  } else {
    const auto& request = static_cast<const v1::ExecRequest&>(*event.message);
    if (!request.has_input()) return InvalidParameter("input", "must be in each later message");
    if (absl::Status checked = CheckExecInput(request.input()); !checked.ok()) return checked;
    if (++session.inputs_ahead > kMaxExecMessagesAhead) {
      return InvalidParameter("input", "more than ", kMaxExecMessagesAhead,
                              " are on their way; wait for inputsTaken before sending more");
    }
    *order.mutable_input() = request.input();
    order.mutable_input()->DiscardUnknownFields();
  }
  SendToAgent(session, std::move(order));
  return std::nullopt;
}

std::optional<absl::Status> ExecRelay::OnAgentMessage(Session& session,
                                                      const agent::v1::ExecNews& news) {
  if (!news.has_response()) {
    return absl::FailedPreconditionError(Excerpt(news.error(), agents::kMaxAgentErrorBytes));
  }
  const v1::ExecResponse& response = news.response();
  if (++session.responses_ahead > kMaxExecMessagesAhead ||
      response.data().size() > kMaxExecDataBytes) {
    return absl::InternalError("the task's agent sent more than it may");
  }
  session.inputs_ahead -= std::min(response.inputs_taken(), session.inputs_ahead);
  session.client->Send(response);
  return response.has_exit_code() ? std::optional(absl::OkStatus()) : std::nullopt;
}

void ExecRelay::AfterScheduling() {
  std::vector<uint64_t> cut_off;
  for (const auto& [id, session] : sessions_) {
    if (agents_.GenerationOf(session.instance) != session.generation) cut_off.push_back(id);
  }
  for (const uint64_t id : cut_off) {
    End(sessions_.at(id), absl::UnavailableError("the task's agent has disconnected"));
  }
}

void ExecRelay::SendToAgent(const Session& session, ExecOrder order) {
  if (agents_.GenerationOf(session.instance) != session.generation) return;
  agent::v1::ServerMessage message;
  *message.mutable_exec() = std::move(order);
  message.mutable_exec()->set_session_id(session.id);
  agents_.Send(session.instance, std::move(message));
}

void ExecRelay::End(const Session& session, const absl::Status& why,
                    std::optional<int32_t> exit_code) {
  if (!exit_code) {
    ExecOrder order;
    order.set_cancel(true);
    SendToAgent(session, std::move(order));
  }
  AuditEnd(session, why, exit_code);
  session.client->Close(why);
  sessions_.erase(sessions_.find(session.id));
}

void ExecRelay::AuditEnd(const Session& session, const absl::Status& why,
                         std::optional<int32_t> exit_code) {
  // The outcome is always OK, so that the audit log files the session among the changes.
  AuditEntry entry = EntryFor("ExecEnd", session.caller, session.start, absl::OkStatus());
  entry.subjects.emplace_back("session", absl::StrCat(session.id));
  if (exit_code) entry.subjects.emplace_back("exitCode", absl::StrCat(*exit_code));
  if (!why.ok()) entry.subjects.emplace_back("reason", why.message());
  security_.Audit(std::move(entry));
}

}  // namespace berth::exec
