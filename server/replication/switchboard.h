#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/time/time.h"
#include "server/replication/errand.h"

namespace berth {

// Passes requests to the current LeaderTarget. While there is none it queues them, so that most
// clients see a failover only as a pause. Any thread may use it.
class Switchboard {
 public:
  static constexpr size_t kMaxHeld = 10'000;
  // A DNS query is queued only while fewer requests than this are, so that queries cannot crowd out
  // calls.
  static constexpr size_t kMaxHeldForDns = 1'000;
  static constexpr size_t kMaxHeldBytes = size_t{64} << 20;

  // Once there has been no target for `max_wait`, requests are refused instead of queued.
  explicit Switchboard(absl::Duration patience);

  void Take(Errand errand);

  // Sends the queued requests and all later ones to `target`. Streams that began on an earlier
  // target stay with that one. Only one thread may call it.
  void Connect(const std::shared_ptr<Desk>& desk);
  // Sets the reason that refused requests are given while there is no target.
  void Explain(std::string why);
  // Refuses the queued requests and all later ones.
  void Stop();

  // Returns the error that a request would get if it could not wait, or OK if there is a target.
  absl::Status Check();

 private:
  // The next three members require `mutex_`.
  bool HasDesk();
  // Returns null if the request is an event of a stream whose target no longer exists.
  std::shared_ptr<Desk> DeskFor(const Errand& errand, const std::shared_ptr<Desk>& current);
  std::vector<Errand> TakeHeld();

  void RefuseOverdue(const std::stop_token& stop);

  const absl::Duration patience_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::shared_ptr<Desk> desk_;
  bool connecting_ = false;
  bool stopped_ = false;
  absl::Duration hold_until_;  // On the SinceBoot clock.
  std::string why_ = "it has only just started";
  std::vector<Errand> held_;
  size_t held_bytes_ = 0;
  absl::flat_hash_map<const Peer*, std::weak_ptr<Desk>> streams_;
  std::jthread timer_;
};

}  // namespace berth
