#pragma once

#include <absl/container/btree_set.h>
#include <absl/container/flat_hash_map.h>
#include <absl/functional/any_invocable.h>

#include <functional>
#include <memory>
#include <string>
#include <utility>

#include "base/mutex.h"
#include "server/logs/task_output.h"
#include "server/rpc/stream.h"

namespace berth {

// Work on the open log store, or else on the reason why it is not open.
using LogQuery = absl::AnyInvocable<void(const absl::StatusOr<const LogStore*>&)>;

// Serves the open StreamLogs calls. Each is read a part at a time, when its client has taken the
// part before, so a slow client holds no thread and little memory. Any thread may use this object,
// and no call blocks.
class OutputReaders {
 public:
  // `post` runs a query on another thread. All must have ended before this object is destroyed.
  explicit OutputReaders(std::function<void(LogQuery)> post) : post_(std::move(post)) {}

  void Open(const StreamPeerPtr& peer, TaskOutput output, TaskOutlook outlook);
  // A reader that follows its task ends once the task is over and all of its output has been sent.
  void Update(const StreamPeer& peer, TaskOutlook outlook);
  void OnDrained(const StreamPeer& peer);
  void OnClosed(const StreamPeer& peer);
  // The store has more of this task's output.
  void OnAppended(const std::string& task_id);
  // Ends every stream. No query is posted after this.
  void Stop();

 private:
  struct Reader {
    const StreamPeerPtr peer;
    TaskOutput output;  // Only the query that is running uses it.
    // The mutex guards the rest.
    TaskOutlook outlook;
    bool is_running = false;
    bool has_news = true;  // There may be something that it has not read.
    bool is_drained = true;
  };

  void Change(const StreamPeer* peer, absl::FunctionRef<void(Reader&)> change)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Serve(Reader& reader, const absl::StatusOr<const LogStore*>& store);

  const std::function<void(LogQuery)> post_;
  Mutex mutex_;
  absl::flat_hash_map<const StreamPeer*, std::shared_ptr<Reader>> readers_ ABSL_GUARDED_BY(mutex_);
  absl::btree_set<std::pair<std::string, const StreamPeer*>> by_task_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace berth
