#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "server/access/caller.h"

namespace berth {

// The access keys in force at one moment.
struct KeySet {
  struct Key {
    std::string secret;
    Caller holder;  // Without an address.
  };

  bool closed = true;  // Whether callers need credentials: there is a key, or ever was.
  absl::flat_hash_map<std::string, Key> by_id;
};

// Where the engine posts the keys once they are durable, so that the wires can verify callers on
// their own threads. Until the first posting it lets nobody in. Any thread may use it.
class KeyBoard {
 public:
  std::shared_ptr<const KeySet> Read() const {
    const std::lock_guard lock(mutex_);
    return keys_;
  }

  void Post(std::shared_ptr<const KeySet> keys) {
    const std::lock_guard lock(mutex_);
    keys_.swap(keys);
  }

 private:
  mutable std::mutex mutex_;
  std::shared_ptr<const KeySet> keys_ = std::make_shared<KeySet>();
};

}  // namespace berth
