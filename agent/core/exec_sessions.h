#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "absl/container/btree_map.h"
#include "agent/core/server_session.h"
#include "agent/core/task_set.h"

namespace berth::agent {

// Runs the commands that the server starts in this host's containers over one connection.
// Destroying it disconnects them. Use it only on the agent's thread.
class ExecSessions {
 public:
  // Each session has a flow-control window, so this limit bounds how much data can be queued ahead
  // of a heartbeat.
  static constexpr size_t kMaxSessions = 16;

  // `on_ready` asks the owner to call SendResponses after the current call has returned.
  ExecSessions(TaskSet& tasks, ServerSession& link, std::function<void()> on_ready)
      : tasks_(tasks), link_(link), on_ready_(std::move(on_ready)) {}

  void Handle(const v1::ExecOrder& order);
  // Sends the commands' output and exit codes, as far as flow control allows.
  void SendResponses();
  // Ends the sessions of a task that is about to be destroyed.
  void Forget(const Task& task);

 private:
  struct Running {
    const Task* task = nullptr;
    std::unique_ptr<Process> process;
    uint32_t responses_ahead = 0;
  };

  absl::Status Start(uint64_t id, const ::berth::v1::ExecStart& start);
  // Returns whether the session is still open.
  bool SendResponses(uint64_t id, Running& running);
  void SendError(uint64_t id, absl::string_view error);

  TaskSet& tasks_;
  ServerSession& link_;
  const std::function<void()> on_ready_;
  absl::btree_map<uint64_t, Running> sessions_;
};

}  // namespace berth::agent
