#include "agent/core/log_stream.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/text.h"

namespace berth::agent {
namespace {}  // namespace

LogStream::LogStream(Task& task, const ::berth::v1::StreamLogsRequest& request,
                     std::function<void()> on_ready)
    : task_(task), request_{.follow = request.follow()}, on_ready_(std::move(on_ready)) {
  if (request.has_tail()) request_.tail_lines = std::max(request.tail(), 0);
  for (int index = 0; index < task.spec().container_count(); ++index) {
    if (request.container().empty() || request.container() == task.spec().container(index).name()) {
      sources_.push_back({.index = index});
    }
  }
  if (sources_.empty() && task.spec().container_count() > 0) {
    error_ = absl::StrCat("the task has no container named ", Quote(request.container()));
  }
}

std::optional<v1::LogData> LogStream::Next() {
  if (paused_) return std::nullopt;
  v1::LogData data;
  // Read the containers round-robin, so that one with much output cannot hide the others.
  for (size_t tried = 0; tried < sources_.size() && data.chunks().empty(); ++tried) {
    Source& source = sources_[next_source_++ % sources_.size()];
    OpenIfDue(source);
    while (source.reader != nullptr && data.chunks().empty()) {
      Read(source, data);
      if (source.reader != nullptr) break;
      OpenIfDue(source);
    }
  }
  if (std::ranges::all_of(sources_, &Source::done)) {
    data.set_end(true);
    data.set_error(error_);
  } else if (data.chunks().empty()) {
    return std::nullopt;
  }
  paused_ = true;
  return data;
}

void LogStream::OpenIfDue(Source& source) {
  if (source.done || source.reader != nullptr) return;
  const v1::ContainerStatus& status = task_.progress().status().containers(source.index);
  const v1::ContainerProgress& run = task_.progress().containers(source.index);
  if (run.started_at() == 0 || source.restarts_read == status.restart_count()) {
    source.done = !request_.follow || status.phase() == v1::PHASE_STOPPED;
    return;
  }
  if (request_.follow && run.restarting()) return;

  const OutputRequest request =
      source.restarts_read ? OutputRequest{.follow = true, .since = run.restarted_at()} : request_;
  source.restarts_read = status.restart_count();
  source.reader = task_.sandbox().ReadOutput(source.index, status.runtime_id(), request, on_ready_);
}

void LogStream::Read(Source& source, v1::LogData& data) {
  const std::string& name = task_.spec().container(source.index).name();
  OutputReader::Batch batch = source.reader->Take();
  for (OutputReader::Chunk& chunk : batch.chunks) {
    auto& piece = *data.add_chunks();
    piece.set_container(name);
    piece.set_is_stderr(chunk.is_stderr);
    piece.set_data(std::move(chunk.data));
  }
  if (!batch.end) return;
  source.reader = nullptr;
  source.done = !request_.follow || !batch.end->ok();
  if (!batch.end->ok() && error_.empty()) {
    error_ = absl::StrCat("container ", Quote(name), ": ",
                          Excerpt(batch.end->message(), kMaxRuntimeErrorBytes));
  }
}

}  // namespace berth::agent
