#include "agent/runtime/docker/exec_mailbox.h"

#include <utility>

#include "protocol/exec_limits.h"

namespace berth::agent {
namespace {

// Each response counts this much more than its data, so that many small ones also fill the queue.
constexpr size_t kOverheadBytes = 64;

size_t SizeOf(const ExecMailbox::Response& response) {
  return kOverheadBytes + (response.ok() ? response->data().size() : 0);
}

}  // namespace

void ExecMailbox::PutInput(Input input) {
  const MutexLock lock(mutex_);
  inputs_.push_back(std::move(input));
  changed_.notify_all();
}

ExecMailbox::Input ExecMailbox::AwaitInput(const std::stop_token& stop) {
  MutexLock lock(mutex_);
  const auto has_input = [this]()
                             ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return !inputs_.empty(); };
  if (!changed_.wait(lock, stop, has_input)) return std::nullopt;
  Input input = std::move(inputs_.front());
  inputs_.pop_front();
  return input;
}

void ExecMailbox::CountInputTaken() {
  const MutexLock lock(mutex_);
  ++inputs_taken_;
}

void ExecMailbox::PutOutput(const OutputChunk& chunk) {
  const MutexLock lock(mutex_);
  // Flow control counts messages, so append to a waiting message until it is full.
  if (!responses_.empty() && responses_.back().ok() &&
      responses_.back()->is_stderr() == chunk.is_stderr &&
      responses_.back()->data().size() + chunk.data.size() <= kMaxExecDataBytes) {
    responses_.back()->mutable_data()->append(chunk.data);
    response_bytes_ += chunk.data.size();
    return;
  }
  ::berth::v1::ExecResponse response;
  response.set_is_stderr(chunk.is_stderr);
  response.set_data(chunk.data);
  response_bytes_ += SizeOf(responses_.emplace_back(std::move(response)));
}

void ExecMailbox::PutResponse(Response response) {
  const MutexLock lock(mutex_);
  response_bytes_ += SizeOf(responses_.emplace_back(std::move(response)));
}

bool ExecMailbox::AwaitRoom(size_t max_bytes, absl::Duration timeout, const std::stop_token& stop) {
  MutexLock lock(mutex_);
  const auto has_room = [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return response_bytes_ < max_bytes;
  };
  return changed_.wait_for(lock, stop, absl::ToChronoMilliseconds(timeout), has_room);
}

std::optional<ExecMailbox::Response> ExecMailbox::Take() {
  const MutexLock lock(mutex_);
  if (responses_.empty() && inputs_taken_ == 0) return std::nullopt;
  Response response = ::berth::v1::ExecResponse();
  if (!responses_.empty()) {
    response = std::move(responses_.front());
    responses_.pop_front();
    response_bytes_ -= SizeOf(response);
    changed_.notify_all();
  }
  if (response.ok()) response->set_inputs_taken(std::exchange(inputs_taken_, 0));
  return response;
}

}  // namespace berth::agent
