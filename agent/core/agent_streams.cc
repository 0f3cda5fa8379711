#include <iterator>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "agent/core/agent.h"
#include "agent/core/exec_sessions.h"
#include "agent/core/tail_readers.h"

// This file has the part of the Agent that carries containers' output to the server.
namespace berth::agent {
namespace {

constexpr size_t kMaxLogStreams = 64;

}  // namespace

void Agent::OnLogOpen(const v1::LogOpen& open) {
  Task* task = tasks_.Find(open.request().task());
  if (task == nullptr) {
    return EndLogStream(open.stream_id(),
                        keeps_output_ ? "the task's containers and their output have been removed "
                                        "from its host; the agent's --keep-stopped and "
                                        "--keep-stopped-tasks say how long they stay"
                                      : "");
  }
  if (log_streams_.size() >= kMaxLogStreams) {
    return EndLogStream(open.stream_id(), absl::StrCat("the host is serving ", kMaxLogStreams,
                                                       " log streams already; close one"));
  }
  log_streams_[open.stream_id()] =
      std::make_unique<LogStream>(*task, open.request(), [this] { OnWork(); });
  OnWork();
}

void Agent::OnLogFlow(const v1::LogFlow& flow) {
  const auto stream = log_streams_.find(flow.stream_id());
  if (stream == log_streams_.end()) return;
  if (flow.cancel()) {
    log_streams_.erase(stream);
  } else {
    stream->second->Resume();
    OnWork();
  }
}

void Agent::EndLogStream(uint64_t stream_id, std::string error) {
  v1::AgentMessage message;
  v1::LogData& data = *message.mutable_log_data();
  data.set_stream_id(stream_id);
  data.set_end(true);
  data.set_error(std::move(error));
  session_.Send(message);
}

std::optional<v1::TaskTail> Agent::TakeTail(Task& task) {
  return tails_ == nullptr ? v1::TaskTail() : tails_->Take(task);
}

void Agent::OnForget(const Task& task) {
  if (tails_ != nullptr) tails_->Forget(task);
  if (execs_ != nullptr) execs_->Forget(task);
  for (auto stream = log_streams_.begin(); stream != log_streams_.end();) {
    if (&stream->second->task() == &task) {
      EndLogStream(stream->first, keeps_output_ ? "the task was removed from its host" : "");
      stream = log_streams_.erase(stream);
    } else {
      ++stream;
    }
  }
}

void Agent::SendLogs() {
  for (auto stream = log_streams_.begin(); stream != log_streams_.end();) {
    std::optional<v1::LogData> data = stream->second->Next();
    const bool has_ended = data && data->end();
    if (data) {
      v1::AgentMessage message;
      *message.mutable_log_data() = *std::move(data);
      message.mutable_log_data()->set_stream_id(stream->first);
      session_.Send(message);
    }
    stream = has_ended ? log_streams_.erase(stream) : std::next(stream);
  }
}

void Agent::DropStreams() {
  log_streams_.clear();
  tails_ = nullptr;
  execs_ = nullptr;
  volume_watch_ = nullptr;
}

}  // namespace berth::agent
