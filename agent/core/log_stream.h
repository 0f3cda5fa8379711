#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "agent/core/task.h"

namespace berth::agent {

// Serves one request for a task's output, merging the output of its containers. It must not outlive
// the task. Use it only on the agent's thread.
class LogStream {
 public:
  // `on_ready` is called when Next may have something new. A change of the task's status can also
  // give Next something new, and the owner must watch for that itself.
  LogStream(Task& task, const ::berth::v1::StreamLogsRequest& request,
            std::function<void()> on_ready);

  // Returns the next message, without its stream id. Returns nothing if there is no new output, or
  // if Resume has not been called since the last message.
  std::optional<v1::LogData> Next();
  // Allows the next message, once the client has received the last one.
  void Resume() { paused_ = false; }

  const Task& task() const { return task_; }

 private:
  struct Source {
    int index = 0;
    std::unique_ptr<OutputReader> reader;
    std::optional<int32_t> restarts_read;  // The restart count when `reader` was last opened.
    bool done = false;
  };

  void OpenIfDue(Source& source);
  void Read(Source& source, v1::LogData& data);

  Task& task_;
  OutputRequest request_;
  const std::function<void()> on_ready_;
  std::vector<Source> sources_;
  size_t next_source_ = 0;
  bool paused_ = false;
  std::string error_;  // The first error. The other containers are still read to their ends.
};

}  // namespace berth::agent
