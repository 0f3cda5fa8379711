#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/functional/function_ref.h>
#include <absl/time/time.h>

#include <cstdint>
#include <deque>
#include <optional>
#include <string>

#include "scheduler/core/delay_queue.h"

namespace berth {

// Decides which clusters a slice serves, and how much of its budget each gets.
//
// A cluster that has just got work goes first, because most such work is one call or one ended
// task. If it does not finish within its share, it joins the busy clusters, which take what is left
// of each slice in turn. So a quiet cluster waits for one slice, however much the others have to
// do.
class ClusterRotation {
 public:
  // No cluster's share is smaller, and the busy ones get this much even if nothing is left.
  static constexpr int32_t kLeastShare = 32;

  // Works in a cluster until it has nothing due or the share is spent. Returns when the cluster
  // next has work.
  using Serve = absl::FunctionRef<absl::Time(const std::string& cluster, int32_t& share)>;

  void Mark(const std::string& cluster, absl::Time time) {
    if (!in_line_.contains(cluster)) due_.Mark(cluster, time);
  }
  absl::Time next() const { return in_line_.empty() ? due_.next() : absl::InfinitePast(); }

  // Serves each cluster at most once. With `hold_busy`, the busy clusters wait, and the others get
  // the least share.
  void RunSlice(absl::Time now, int32_t budget, bool hold_busy, Serve serve);
  // Returns whether a cluster is having its turn.
  bool is_serving() const { return is_serving_; }

 private:
  // Serves the first cluster of the line, and returns what that cost.
  int32_t ServeFirst(std::deque<std::string>& line, absl::Time now, int32_t share, Serve serve);

  DelayQueue<std::string> due_;
  std::deque<std::string> fresh_;
  std::deque<std::string> busy_;
  absl::flat_hash_set<std::string> in_line_;  // The clusters in either line.
  bool is_serving_ = false;
};

// A controller's DelayQueue for each cluster. Marking a key marks its cluster in the rotation.
template <typename Key>
class ClusterQueues {
 public:
  explicit ClusterQueues(ClusterRotation& rotation) : rotation_(rotation) {}

  void Mark(const std::string& cluster, const Key& key, absl::Time time) {
    if (time == absl::InfiniteFuture()) return;
    queues_[cluster].Mark(key, time);
    rotation_.Mark(cluster, time);
  }

  void Forget(const std::string& cluster, const Key& key) {
    if (const auto queue = queues_.find(cluster); queue != queues_.end()) queue->second.Forget(key);
  }

  absl::Time next(const std::string& cluster) const {
    const auto queue = queues_.find(cluster);
    return queue == queues_.end() ? absl::InfiniteFuture() : queue->second.next();
  }

  std::optional<Key> Take(const std::string& cluster, absl::Time now) {
    const auto queue = queues_.find(cluster);
    return queue == queues_.end() ? std::nullopt : queue->second.Take(now);
  }

 private:
  ClusterRotation& rotation_;
  absl::flat_hash_map<std::string, DelayQueue<Key>> queues_;
};

}  // namespace berth
