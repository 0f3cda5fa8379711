#include "server/modules/logs/log_relay.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/text.h"
#include "server/lookup/lookup.h"
#include "server/modules/logs/stored_tails.h"
#include "server/rpc/errors.h"
#include "server/rpc/field_rules.h"

namespace berth::logs {

LogRelay::LogRelay(const Call& call, agents::AgentHub& agents, Outbox& outbox,
                   const Settings& settings)
    : call_(call),
      agents_(agents),
      outbox_(outbox),
      tail_bytes_per_container_(settings.archive.tail_bytes_per_container) {
  agents.changes().reported.Connect(this, &LogRelay::OnReport);
  agents.OnMessage(agent::v1::AgentMessage::kLogData,
                   [this](const Instance& from, agent::v1::AgentMessage& message) {
                     OnData(from.id, *message.mutable_log_data());
                   });
}

void LogRelay::OnReport(const Instance& instance, const agent::v1::Report& report,
                        std::span<const agent::v1::TaskStatus* const> /*unexpected*/) {
  for (const agent::v1::TaskTail& tail : report.tails()) {
    StoreTail(call_, instance.id, tail, tail_bytes_per_container_);
  }
}

void LogRelay::Handle(StreamEvent event) {
  if (event.type == StreamEvent::kMessage) {
    const auto& request = static_cast<const v1::StreamLogsRequest&>(*event.message);
    if (absl::Status status = Accept(event.peer, request); !status.ok()) Close(event.peer, status);
    return;
  }
  const auto stream = std::find_if(streams_.begin(), streams_.end(), [&](const auto& entry) {
    return entry.second.reader == event.peer;
  });
  if (stream == streams_.end()) return;
  if (event.type == StreamEvent::kClosed) {
    SendFlow(stream->first, stream->second, /*cancel=*/true);
    streams_.erase(stream);
  } else if (std::exchange(stream->second.owes_flow, false)) {
    SendFlow(stream->first, stream->second, /*cancel=*/false);
  }
}

absl::Status LogRelay::Accept(const StreamPeerPtr& reader, const v1::StreamLogsRequest& request) {
  ASSIGN_OR_RETURN(const Cluster* cluster,
                   RequireClusterOf(call_, request.task(), request.cluster()));
  ASSIGN_OR_RETURN(const TaskPtr task, RequireTask(call_, *cluster, "task", request.task()));
  RETURN_IF_ERROR(CheckRange("tail", request.tail(), 0, 1'000'000'000));
  std::vector<std::string> names;
  for (const auto& container : task->task_template->definition->container_definitions()) {
    names.push_back(container.name());
  }
  if (!request.container().empty() && std::ranges::count(names, request.container()) == 0) {
    return InvalidParameter("container", "the task has no container ", Quote(request.container()),
                            "; it has ", absl::StrJoin(names, ", "));
  }
  if (streams_.size() >= kMaxStreams) {
    return absl::ResourceExhaustedError(
        absl::StrCat("there are already ", kMaxStreams, " log streams; close one first"));
  }
  Stream& stream = streams_[++last_id_] = Stream{reader, request, task->id};
  stream.request.set_task(task->id.ToString());
  return absl::OkStatus();
}

void LogRelay::AfterScheduling() {
  for (auto it = streams_.begin(); it != streams_.end();) {
    const std::optional<absl::Status> ending = Advance(it->first, it->second);
    if (ending) Close(it->second.reader, *ending);
    it = ending ? streams_.erase(it) : std::next(it);
  }
}

std::optional<absl::Status> LogRelay::Advance(uint64_t id, Stream& stream) {
  if (stream.generation != 0) {
    if (agents_.GenerationOf(stream.instance) == stream.generation) return std::nullopt;
    return SendStoredTail(
        stream,
        absl::UnavailableError("the task's agent has disconnected; try again when it is back"));
  }
  const absl::StatusOr<TaskPtr> found = FindTask(call_, stream.task);
  if (!found.ok() || *found == nullptr) return found.status();
  const Task& task = **found;
  if (task.waiting() && stream.request.follow()) return std::nullopt;
  if (!task.placement) return absl::OkStatus();
  stream.instance = task.placement->instance;
  stream.generation = agents_.GenerationOf(stream.instance);
  if (stream.generation == 0) {
    const std::string where = absl::StrCat("the output is on ", task.placement->host->host_id);
    return SendStoredTail(
        stream,
        call_.state.FindInstance(stream.instance) == nullptr
            ? absl::FailedPreconditionError(
                  where +
                  ", which has been deregistered. The server has none: the task wrote nothing, its "
                  "host went before it stopped, or newer output took its place")
            : absl::UnavailableError(where +
                                     ", whose agent is disconnected; try again when it is back"));
  }
  agent::v1::ServerMessage message;
  message.mutable_log_open()->set_stream_id(id);
  *message.mutable_log_open()->mutable_request() = stream.request;
  agents_.Send(stream.instance, std::move(message));
  return std::nullopt;
}

absl::Status LogRelay::SendStoredTail(const Stream& stream, const absl::Status& failure) {
  if (stream.has_output) return failure;
  ASSIGN_OR_RETURN(auto responses, ReadStoredTail(call_, stream.task, stream.request));
  if (!responses) return failure;
  outbox_.Add([reader = stream.reader, responses = *std::move(responses)] {
    for (const v1::StreamLogsResponse& response : responses) reader->Send(response);
  });
  return absl::OkStatus();
}

void LogRelay::OnData(InstanceId from, agent::v1::LogData& data) {
  const auto found = streams_.find(data.stream_id());
  if (found == streams_.end() || found->second.instance != from) return;
  Stream& stream = found->second;
  for (const v1::StreamLogsResponse& chunk : data.chunks()) stream.reader->Send(chunk);
  stream.has_output |= !data.chunks().empty();
  if (data.end()) {
    Close(stream.reader,
          data.error().empty()
              ? absl::OkStatus()
              : SendStoredTail(stream, absl::FailedPreconditionError(Excerpt(data.error(), 1024))));
    streams_.erase(found);
  } else if (data.chunks().empty()) {
    SendFlow(found->first, stream, /*cancel=*/false);
  } else {
    stream.owes_flow = true;
  }
}

void LogRelay::SendFlow(uint64_t id, const Stream& stream, bool cancel) {
  if (stream.generation == 0 || agents_.GenerationOf(stream.instance) != stream.generation) return;
  agent::v1::ServerMessage message;
  message.mutable_log_flow()->set_stream_id(id);
  message.mutable_log_flow()->set_cancel(cancel);
  agents_.Send(stream.instance, std::move(message));
}

void LogRelay::Close(const StreamPeerPtr& reader, absl::Status status) {
  outbox_.Add([reader, status = std::move(status)] { reader->Close(status); });
}

}  // namespace berth::logs
