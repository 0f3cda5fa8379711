#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/flat_hash_map.h>

#include <optional>
#include <utility>

#include "server/engine/component.h"
#include "server/engine/outbox.h"
#include "server/logs/log_service.h"
#include "server/rpc/call.h"

namespace berth::logs {

// The engine's part in StreamLogs. It checks each call and hands it to the log service, and then
// tells that when the task is over, so that a reader which follows it can end.
class OutputStreams final : public Component {
 public:
  static constexpr size_t kMaxStreams = 1024;

  OutputStreams(const Call& call, Outbox& outbox, LogService* service);

  void Handle(StreamEvent event);

 private:
  struct Stream {
    StreamPeerPtr peer;
    std::optional<Task> ended;  // A task that has stopped, while its host still has output to send.
  };

  absl::Status Open(const StreamPeerPtr& peer, berth::v1::StreamLogsRequest request);
  TaskOutlook OutlookOf(const Task& task) const;
  void Tell(Stream& stream, const Task& task);
  void OnTaskChanged(const Task& task, std::optional<TaskLifecycle> before);
  void OnInstanceChanged(const Instance& instance);

  const Call& call_;
  Outbox& outbox_;
  LogService* const service_;
  absl::flat_hash_map<const StreamPeer*, TaskId> tasks_;  // Of every open stream.
  absl::btree_map<std::pair<TaskId, const StreamPeer*>, Stream> streams_;
};

}  // namespace berth::logs
