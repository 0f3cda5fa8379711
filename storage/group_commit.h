#pragma once

#include <condition_variable>
#include <functional>
#include <thread>
#include <vector>

#include "absl/time/time.h"
#include "base/mutex.h"
#include "storage/store.h"

namespace berth {

// The commit log of a running server. Its thread merges the batches that arrived during one sync
// into the next, so a busy server pays for few syncs and an idle one waits for only one.
class GroupCommit final : public CommitLog {
 public:
  // Both callbacks run on the commit thread.
  struct Callbacks {
    // Every batch up to `sequence` is on disk; the write that completed them took `took`.
    std::function<void(uint64_t sequence, absl::Duration took)> on_durable;
    // A write failed. Nothing more is written, and on_durable is not called again.
    std::function<void(const absl::Status&)> on_failure;
  };

  GroupCommit(Store& store, Callbacks callbacks);

  // Writes the batches that have been appended before it returns.
  ~GroupCommit() override = default;

  // The store keeps other writers out, by a lock or a fence of its own, so the epoch is not needed.
  void Append(uint64_t epoch, uint64_t sequence, Batch batch) override;
  bool shared() const override { return store_.shared(); }

 private:
  void Run(const std::stop_token& stop);

  Store& store_;
  const Callbacks callbacks_;
  Mutex mutex_;
  std::condition_variable_any appended_;
  std::vector<Batch> waiting_ ABSL_GUARDED_BY(mutex_);
  uint64_t last_sequence_ ABSL_GUARDED_BY(mutex_);
  std::jthread thread_;
};

}  // namespace berth
