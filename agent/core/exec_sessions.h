#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "absl/container/btree_map.h"
#include "agent/core/session.h"
#include "agent/core/task_set.h"

namespace berth::agent {

// The commands that the server runs in this host's containers over one connection. Destroying it
// hangs up on them. Agent's thread only.
class ExecSessions {
 public:
  // With the window of each, this bounds what a heartbeat can be queued behind.
  static constexpr size_t kMaxSessions = 16;

  // `on_ready` asks for a call of SendNews, from outside the present call.
  ExecSessions(TaskSet& tasks, Session& link, std::function<void()> on_ready)
      : tasks_(tasks), link_(link), on_ready_(std::move(on_ready)) {}

  void Obey(const v1::ExecOrder& order);
  // Sends what the commands have done, as far as their clients have kept up.
  void SendNews();
  // The task is about to be destroyed.
  void Forget(const Task& task);

 private:
  struct Running {
    const Task* task = nullptr;
    std::unique_ptr<Process> process;
    uint32_t responses_ahead = 0;
  };

  absl::Status Start(uint64_t id, const ::berth::v1::ExecStart& start);
  // Returns whether the session goes on.
  bool SendNews(uint64_t id, Running& running);
  void SendError(uint64_t id, absl::string_view error);

  TaskSet& tasks_;
  Session& link_;
  const std::function<void()> on_ready_;
  absl::btree_map<uint64_t, Running> sessions_;
};

}  // namespace berth::agent
