#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "agent/core/task.h"

namespace berth::agent {

// Reads the last output of STOPPED tasks, for the server to store. The agent saves none of it: a
// task's containers stay until the server has stored that it is STOPPED, so they can be read again.
// Use it only on the agent's thread.
class TailReaders {
 public:
  // The longest that the report of a STOPPED task waits for its output.
  static constexpr absl::Duration kMaxWait = absl::Seconds(5);
  // The limit for all containers of one task, whatever the server asks for. It bounds a report.
  static constexpr size_t kMaxTaskBytes = size_t{1} << 20;

  // `on_ready` is called when Take may have an answer.
  TailReaders(Clock& clock, size_t bytes_per_container, std::function<void()> on_ready);
  ~TailReaders();

  // Starts or continues to read the task's output. Returns nothing until the reading has finished,
  // and then returns the output and forgets the task.
  std::optional<v1::TaskTail> Take(Task& task);
  // Stops reading a task that is about to be destroyed.
  void Forget(const Task& task);

 private:
  struct Reading;

  Clock& clock_;
  const size_t bytes_per_container_;
  const std::function<void()> on_ready_;
  absl::flat_hash_map<const Task*, std::unique_ptr<Reading>> readings_;
};

}  // namespace berth::agent
