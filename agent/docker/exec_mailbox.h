#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>
#include <stop_token>

#include "agent/core/runtime.h"

namespace berth::agent {

// What the agent's thread shares with the two that serve a command's input and output.
class ExecMailbox {
 public:
  using Input = std::optional<::berth::v1::ExecInput>;  // Nothing is the end of input.
  using News = absl::StatusOr<::berth::v1::ExecResponse>;

  void PutInput(Input input);
  // Waits for the next input. A stop also gives nothing.
  Input AwaitInput(const std::stop_token& stop);
  void CountInputTaken();

  void PutOutput(const OutputReader::Chunk& chunk);
  // The start, an exit code or an error, which keeps its place in the output.
  void PutNews(News news);
  // False if `max_bytes` or more were still waiting after `patience`, or at a stop.
  bool AwaitRoom(size_t max_bytes, absl::Duration patience, const std::stop_token& stop);
  // As Process::Take.
  std::optional<News> Take();

 private:
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<Input> inputs_;
  uint32_t inputs_taken_ = 0;
  std::deque<News> news_;
  size_t news_bytes_ = 0;
};

}  // namespace berth::agent
