#pragma once

#include <optional>
#include <utility>

#include "absl/container/btree_set.h"
#include "absl/container/flat_hash_map.h"
#include "absl/time/time.h"

namespace berth {

// The keys that a controller has to look at, each with the time when it is due. A change marks a
// key for now, and a timer marks it for later. A key that is marked twice keeps only the earlier
// time, so whoever takes a key must mark it again for any later time that still matters.
template <typename Key>
class DelayQueue {
 public:
  void Mark(const Key& key, absl::Time time) {
    if (time == absl::InfiniteFuture()) return;
    const auto [entry, is_new] = times_.try_emplace(key, time);
    if (!is_new) {
      if (entry->second <= time) return;
      due_.erase({std::exchange(entry->second, time), key});
    }
    due_.insert({time, key});
  }

  void Forget(const Key& key) {
    if (times_.empty()) return;
    if (const auto entry = times_.extract(key)) due_.erase({entry.mapped(), key});
  }

  absl::Time next() const { return due_.empty() ? absl::InfiniteFuture() : due_.begin()->first; }

  absl::Time TimeOf(const Key& key) const {
    const auto entry = times_.find(key);
    return entry == times_.end() ? absl::InfiniteFuture() : entry->second;
  }

  // Removes and returns the key that has been due longest, if any is due.
  std::optional<Key> Take(absl::Time now) {
    if (next() > now) return std::nullopt;
    Key key = due_.begin()->second;
    Forget(key);
    return key;
  }

 private:
  absl::btree_set<std::pair<absl::Time, Key>> due_;
  absl::flat_hash_map<Key, absl::Time> times_;
};

}  // namespace berth
