#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <thread>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "server/replication/errand.h"
#include "server/replication/peer_stream.h"

namespace berth {

// A follower's desk. It carries all errands to the leader over one stream, so a follower with ten
// thousand agents costs the leader one connection. RelayEnd is its far end.
class Relay final : public Desk {
 public:
  // Beyond this, errands are refused.
  static constexpr size_t kMaxUnsentBytes = size_t{64} << 20;

  // Returns once the leader has accepted it. It closes if the leader is silent for `patience`.
  static absl::StatusOr<std::shared_ptr<Relay>> Open(const PeerCall& leader,
                                                     absl::Duration patience,
                                                     const std::stop_token& stop);
  explicit Relay(std::unique_ptr<PeerStream> link);
  ~Relay() override { Close(); }

  bool open() const override { return open_; }
  void Take(Errand errand) override;

  // Whether the link has ended. Until then it carries errands and answers, even if not open.
  bool ended() const { return ended_; }
  // Waits until no call is unanswered, for at most that long.
  void AwaitAnswers(absl::Duration longest);
  // Fails the errands that are under way, and ends their streams. For one thread.
  void Close();

 private:
  struct Stream {
    PeerPtr client;
    uint64_t received = 0;
  };

  // Both require the lock. The first says whether the leader is to be told of the event.
  bool Track(const StreamEvent& event, peer::v1::Errand& encoded);
  absl::Status CheckRoom(size_t bytes) const;

  void SendErrands(const std::stop_token& stop);
  void ReadAnswers();
  void OnAnswer(peer::v1::OpenResponse answer);

  const std::unique_ptr<PeerStream> link_;
  std::atomic<bool> open_ = true;
  std::atomic<bool> ended_ = false;
  std::mutex mutex_;
  std::condition_variable_any queued_;
  std::condition_variable answered_;
  std::deque<peer::v1::Errand> unsent_;
  size_t unsent_bytes_ = 0;
  uint64_t last_id_ = 0;
  absl::flat_hash_map<uint64_t, Errand> unanswered_;
  absl::flat_hash_map<uint64_t, Stream> streams_;
  absl::flat_hash_map<const Peer*, uint64_t> stream_ids_;
  absl::flat_hash_set<const Peer*> refused_;  // The leader must not get what follows a gap in one.
  std::thread reader_;
};

}  // namespace berth
