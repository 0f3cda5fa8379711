#include "storage/group_commit.h"

#include <pthread.h>

#include <chrono>
#include <utility>

#include "base/check.h"

namespace berth {

GroupCommit::GroupCommit(Store& store, Callbacks callbacks)
    : store_(store),
      callbacks_(std::move(callbacks)),
      last_sequence_(store.opening_sequence()),
      thread_([this](const std::stop_token& stop) { Run(stop); }) {}

void GroupCommit::Append(uint64_t /*epoch*/, uint64_t sequence, Batch batch) {
  {
    const MutexLock lock(mutex_);
    BERTH_CHECK(sequence == last_sequence_ + 1);
    last_sequence_ = sequence;
    waiting_.push_back(std::move(batch));
  }
  appended_.notify_one();
}

void GroupCommit::Run(const std::stop_token& stop) {
  pthread_setname_np(pthread_self(), "berth-commit");
  while (true) {
    std::vector<Batch> batches;
    uint64_t sequence = 0;
    {
      MutexLock lock(mutex_);
      if (!appended_.wait(lock, stop, [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
            return !waiting_.empty();
          }))
        return;
      batches.swap(waiting_);
      sequence = last_sequence_;
    }
    const auto start = std::chrono::steady_clock::now();
    if (const absl::Status status = store_.WriteSynced(batches, sequence); !status.ok()) {
      callbacks_.on_failure(status);
      return;
    }
    callbacks_.on_durable(sequence, absl::FromChrono(std::chrono::steady_clock::now() - start));
  }
}

}  // namespace berth
