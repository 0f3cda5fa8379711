#pragma once

#include <functional>
#include <list>
#include <optional>
#include "base/mutex.h"

namespace berth {

// Bounds the memory of replies that clients have not yet read. gRPC keeps them indefinitely, so a
// client that calls and never reads could otherwise exhaust the server's memory. Any thread may use
// this object.
class UnreadReplies {
 private:
  struct Entry {
    size_t bytes;
    std::function<void()> cancel;
    std::optional<std::list<Entry>::iterator>* handle;
  };

 public:
  static constexpr size_t kMaxBytes = size_t{128} << 20;
  // Roughly what gRPC keeps for a call, besides its reply.
  static constexpr size_t kBytesPerCall = size_t{16} << 10;

  // Identifies a reply in this object. It must not be moved between Add and Remove.
  using Handle = std::optional<std::list<Entry>::iterator>;

  // Adds a reply, and cancels the oldest ones if that is needed to stay under kMaxBytes. `cancel`
  // must not use this object.
  void Add(Handle& handle, size_t bytes, std::function<void()> cancel) {
    bytes += kBytesPerCall;
    const MutexLock lock(mutex_);
    while (!entries_.empty() && bytes_ + bytes > kMaxBytes) {
      entries_.front().cancel();
      Erase(*entries_.front().handle);
    }
    bytes_ += bytes;
    handle = entries_.insert(entries_.end(), {bytes, std::move(cancel), &handle});
  }

  // Once this has returned, the reply's `cancel` does not run.
  void Remove(Handle& handle) {
    const MutexLock lock(mutex_);
    if (handle) Erase(handle);
  }

 private:
  void Erase(Handle& handle) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    bytes_ -= (*handle)->bytes;
    entries_.erase(*handle);
    handle.reset();
  }

  Mutex mutex_;
  std::list<Entry> entries_ ABSL_GUARDED_BY(mutex_);
  size_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace berth
