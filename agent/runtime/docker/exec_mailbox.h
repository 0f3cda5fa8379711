#pragma once

#include <condition_variable>
#include <deque>
#include <optional>
#include <stop_token>

#include "agent/core/runtime.h"
#include "agent/runtime/docker/log_decoder.h"
#include "base/mutex.h"

namespace berth::agent {

// The queues between the agent's thread and the two threads that copy a command's input and output.
// It is thread-safe.
class ExecMailbox {
 public:
  using Input = std::optional<::berth::v1::ExecInput>;  // An empty value ends the input.
  using Response = absl::StatusOr<::berth::v1::ExecResponse>;

  void PutInput(Input input);
  // Waits for the next input. Returns an empty value at the end of the input, or at a stop.
  Input AwaitInput(const std::stop_token& stop);
  void CountInputTaken();

  void PutOutput(const OutputChunk& chunk);
  // Queues the command's start, its exit code or an error, in order with the output.
  void PutResponse(Response response);
  // Waits until fewer than `max_bytes` are queued. Returns false after `timeout`, or at a stop.
  bool AwaitRoom(size_t max_bytes, absl::Duration timeout, const std::stop_token& stop);
  // Implements Process::Take.
  std::optional<Response> Take();

 private:
  Mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<Input> inputs_ ABSL_GUARDED_BY(mutex_);
  uint32_t inputs_taken_ ABSL_GUARDED_BY(mutex_) = 0;
  std::deque<Response> responses_ ABSL_GUARDED_BY(mutex_);
  size_t response_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace berth::agent
