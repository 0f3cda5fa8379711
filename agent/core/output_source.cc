#include "agent/core/output_source.h"

#include <absl/strings/str_cat.h>

#include <utility>

#include "base/text.h"

namespace berth::agent {
namespace {

// A reader ends when its container's run does, or the engine restarts. The next starts after this.
constexpr absl::Duration kReaderPause = absl::Seconds(1);
constexpr absl::Duration kFailedReaderPause = absl::Seconds(10);
// A server refuses a task that it does not know, which it may adopt later, after a restore.
constexpr absl::Duration kRefusalPause = absl::Seconds(30);

void MoveAfter(const v1::LogChunk& chunk, v1::LogPosition& position) {
  position.set_next_line(chunk.first_line() + chunk.lines());
  position.set_cursor(chunk.cursor());
  position.set_last_time(chunk.last_time());
}

}  // namespace

OutputSource::OutputSource(Clock& clock, Task& task, int index, bool is_new,
                           std::function<void()> on_ready)
    : task_(task),
      index_(index),
      on_ready_(std::move(on_ready)),
      position_(is_new ? Position::kAssumed : Position::kToAsk),
      may_read_(is_new),
      pause_(clock),
      refusal_(clock) {}

void OutputSource::Pause(absl::Duration delay) {
  is_paused_ = true;
  pause_.Set(delay, [this] {
    is_paused_ = false;
    on_ready_();
  });
}

// A following read can end early. So once the container has stopped, one more read goes to the end
// without following.
OutputReader::State OutputSource::Poll() {
  const v1::ContainerStatus& status = task_.progress().status().containers(index_);
  const bool awaits_last_read = status.phase() == v1::PHASE_STOPPED && !is_last_read_;
  if (reader_ != nullptr && awaits_last_read) reader_->StopFollowing();
  if (reader_ == nullptr && may_read_ && (!is_paused_ || awaits_last_read)) {
    is_last_read_ = status.phase() == v1::PHASE_STOPPED;
    reader_ =
        task_.sandbox().ReadOutput(index_, status.runtime_id(),
                                   {!is_last_read_, next_.cursor(), next_.last_time()}, on_ready_);
  }
  return reader_ == nullptr ? OutputReader::State::kEmpty : reader_->state();
}

void OutputSource::Cut() {
  OutputReader::Batch batch = reader_->Take();
  v1::LogChunk chunk;
  chunk.set_has_gap(batch.has_gap);
  if (batch.end) {
    const absl::Status& end = *batch.end;
    reader_ = nullptr;
    chunk.set_end(is_last_read_ && !absl::IsUnavailable(end));
    may_read_ = !chunk.end();
    if (!chunk.end())
      Pause(end.ok() || absl::IsUnavailable(end) ? kReaderPause : kFailedReaderPause);
    if (chunk.end() && !end.ok()) {
      chunk.set_has_gap(true);
      batch.lines.Add({LineKind::kNotice, task_.progress().containers(index_).started_at(),
                       absl::StrCat("any further output of container ", Quote(container()),
                                    " could not be read: ",
                                    Excerpt(end.message(), kMaxRuntimeErrorBytes), "\n")});
    }
  }
  if (batch.lines.empty() && !chunk.end()) return;
  chunk.set_first_line(next_.next_line());
  chunk.set_cursor(std::move(batch.cursor));
  batch.lines.EncodeTo(chunk);
  MoveAfter(chunk, next_);
  buffered_bytes_ += chunk.ByteSizeLong();
  chunks_.push_back(std::move(chunk));
}

void OutputSource::Doubt() {
  refusal_.Cancel();
  position_ = Position::kToAsk;
}

bool OutputSource::NextForBatch(v1::LogChunk& chunk) {
  if (position_ == Position::kRefused) return false;
  const size_t requests = position_ == Position::kConfirmed ? 0 : 1;
  const bool may_send = position_ == Position::kConfirmed || position_ == Position::kAssumed;
  if (chunks_sent_ >= requests + (may_send ? chunks_.size() : 0)) return false;
  if (chunks_sent_ < requests) {
    chunk.set_open(position_ != Position::kToAsk);
  } else {
    chunk = chunks_[chunks_sent_ - requests];
  }
  ++chunks_sent_;
  chunk.set_task_id(task_.spec().id());
  chunk.set_container(container());
  return true;
}

void OutputSource::OnPosition(const v1::LogPosition& position) {
  if (!position.is_open()) {
    const bool is_refused = position_ == Position::kAssumed || position_ == Position::kToOpen;
    position_ = is_refused ? Position::kRefused : Position::kToOpen;
    if (!is_refused) return;
    is_stored_ = task_.phase() == v1::PHASE_STOPPED;
    if (is_stored_) return;
    return refusal_.Set(kRefusalPause, [this] {
      position_ = Position::kToOpen;
      on_ready_();
    });
  }
  position_ = Position::kConfirmed;
  for (; !chunks_.empty() && !chunks_.front().end(); chunks_.pop_front()) {
    const v1::LogChunk& chunk = chunks_.front();
    if (chunk.first_line() + chunk.lines() > position.next_line()) break;
    MoveAfter(chunk, stored_);
    buffered_bytes_ -= chunk.ByteSizeLong();
  }
  const bool has_more_to_send = may_read_ || !chunks_.empty();
  if (position.end() || !has_more_to_send || position.next_line() != stored_.next_line() ||
      position.cursor() != stored_.cursor()) {
    StartAt(position);
  }
}

void OutputSource::StartAt(const v1::LogPosition& position) {
  reader_ = nullptr;
  chunks_.clear();
  buffered_bytes_ = 0;
  stored_ = next_ = position;
  is_stored_ = position.end();
  may_read_ = !is_stored_;
  is_last_read_ = is_paused_ = false;
  pause_.Cancel();
}

}  // namespace berth::agent
