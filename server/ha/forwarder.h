#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <memory>
#include <thread>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "base/mutex.h"
#include "server/ha/peer_stream.h"
#include "server/ha/routed_request.h"

namespace berth {

// Forwards a follower's requests to the leader. They all share one stream, so a follower with ten
// thousand agents costs the leader one connection. ForwardingSession is the leader's end.
class Forwarder final : public LeaderTarget {
 public:
  // New requests are refused while this many bytes are waiting to be sent.
  static constexpr size_t kMaxUnsentBytes = size_t{64} << 20;

  // Returns once the leader has accepted the stream. The stream closes if the leader is silent for
  // `timeout`.
  static absl::StatusOr<std::shared_ptr<Forwarder>> Open(const PeerDialInfo& leader,
                                                         absl::Duration timeout,
                                                         const std::stop_token& stop);
  explicit Forwarder(std::unique_ptr<PeerStream> link);
  ~Forwarder() override { Close(); }

  bool open() const override { return open_; }
  void Dispatch(RoutedRequest routed) override;

  // Returns whether the stream has ended. Until then it still carries requests and answers, even if
  // open() is false.
  bool ended() const { return ended_; }
  // Waits until every call has been answered, or until `longest` has passed.
  void AwaitAnswers(absl::Duration longest);
  // Fails the requests that are in flight, and ends the clients' streams. Only one thread may call
  // it.
  void Close();

 private:
  struct Stream {
    StreamPeerPtr client;
    uint64_t received = 0;
  };

  // Returns whether the event must be sent to the leader.
  bool Track(const StreamEvent& event, peer::v1::ForwardedRequest& encoded)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status CheckRoom(size_t bytes) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  void SendRequests(const std::stop_token& stop);
  void ReadAnswers();
  void OnAnswer(peer::v1::OpenResponse answer);

  const std::unique_ptr<PeerStream> link_;
  std::atomic<bool> open_ = true;
  std::atomic<bool> ended_ = false;
  Mutex mutex_;
  std::condition_variable_any queued_;
  std::condition_variable answered_;
  std::deque<peer::v1::ForwardedRequest> unsent_ ABSL_GUARDED_BY(mutex_);
  size_t unsent_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t last_id_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::flat_hash_map<uint64_t, RoutedRequest> unanswered_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<uint64_t, Stream> streams_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<const StreamPeer*, uint64_t> stream_ids_ ABSL_GUARDED_BY(mutex_);
  // These streams had an event refused. The leader must not receive the events that follow the gap.
  absl::flat_hash_set<const StreamPeer*> refused_ ABSL_GUARDED_BY(mutex_);
  std::thread reader_;
};

}  // namespace berth
