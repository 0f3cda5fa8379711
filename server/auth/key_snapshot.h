#pragma once

#include <memory>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "base/mutex.h"
#include "server/rpc/caller.h"

namespace berth {

// The access keys that are active at one moment.
struct KeySet {
  struct Key {
    std::string secret;
    Caller holder;  // Its address is empty.
  };

  bool requires_credentials = true;  // Callers need credentials if the server has ever had a key.
  absl::flat_hash_map<std::string, Key> by_id;
};

// The engine publishes the keys here once they are durable, so that callers can be authenticated on
// other threads. Until the first publication it lets nobody in. Any thread may use it.
class KeySnapshot {
 public:
  std::shared_ptr<const KeySet> Read() const {
    const MutexLock lock(mutex_);
    return keys_;
  }

  void Publish(std::shared_ptr<const KeySet> keys) {
    const MutexLock lock(mutex_);
    keys_.swap(keys);
  }

 private:
  mutable Mutex mutex_;
  std::shared_ptr<const KeySet> keys_ ABSL_GUARDED_BY(mutex_) = std::make_shared<KeySet>();
};

}  // namespace berth
