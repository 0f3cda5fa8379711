#pragma once

#include <condition_variable>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/time/time.h"
#include "base/mutex.h"
#include "server/ha/routed_request.h"

namespace berth {

// Passes requests to the current LeaderTarget. While there is none it queues them, so that most
// clients see a failover only as a pause. Any thread may use it.
class RequestRouter {
 public:
  static constexpr size_t kMaxQueued = 10'000;
  // A DNS query is queued only while fewer requests than this are, so that queries cannot crowd out
  // calls.
  static constexpr size_t kMaxQueuedForDns = 1'000;
  static constexpr size_t kMaxQueuedBytes = size_t{64} << 20;

  // Once there has been no target for `max_wait`, requests are refused instead of queued.
  explicit RequestRouter(absl::Duration max_wait);

  void Dispatch(RoutedRequest routed);

  // Sends the queued requests and all later ones to `target`. Streams that began on an earlier
  // target stay with that one. Only one thread may call it.
  void Connect(const std::shared_ptr<LeaderTarget>& target);
  // Sets the reason that refused requests are given while there is no target.
  void SetUnavailableReason(std::string why);
  // Refuses the queued requests and all later ones.
  void Stop();

  // Returns the error that a request would get if it could not wait, or OK if there is a target.
  absl::Status Check();

 private:
  bool HasTarget() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Returns null if the request is an event of a stream whose target no longer exists.
  std::shared_ptr<LeaderTarget> TargetFor(const RoutedRequest& routed,
                                          const std::shared_ptr<LeaderTarget>& current)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  std::vector<RoutedRequest> TakeQueued() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  void RefuseOverdue(const std::stop_token& stop);

  const absl::Duration max_wait_;
  Mutex mutex_;
  std::condition_variable_any changed_;
  std::shared_ptr<LeaderTarget> target_ ABSL_GUARDED_BY(mutex_);
  bool connecting_ ABSL_GUARDED_BY(mutex_) = false;
  bool stopped_ ABSL_GUARDED_BY(mutex_) = false;
  absl::Duration queue_until_ ABSL_GUARDED_BY(mutex_);  // On the SinceBoot clock.
  std::string why_ ABSL_GUARDED_BY(mutex_) = "it has only just started";
  std::vector<RoutedRequest> queued_ ABSL_GUARDED_BY(mutex_);
  size_t queued_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::flat_hash_map<const StreamPeer*, std::weak_ptr<LeaderTarget>> streams_
      ABSL_GUARDED_BY(mutex_);
  std::jthread timer_;
};

}  // namespace berth
