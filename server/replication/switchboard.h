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

// Passes errands to the desk that is open. While there is none it holds them, so that most clients
// see a failover only as a pause. Any thread may use it.
class Switchboard {
 public:
  static constexpr size_t kMaxHeld = 10'000;
  // A DNS query is held only while there are fewer. Queries are many, and would crowd out calls.
  static constexpr size_t kMaxHeldForDns = 1'000;
  static constexpr size_t kMaxHeldBytes = size_t{64} << 20;

  // Once it has been without a desk for `patience`, it refuses errands at once.
  explicit Switchboard(absl::Duration patience);

  void Take(Errand errand);

  // For one thread. The streams that an earlier desk has taken stay with that one.
  void Connect(const std::shared_ptr<Desk>& desk);
  // What errands are told while there is no desk.
  void Explain(std::string why);
  // Refuses what it holds, and all that comes later.
  void Stop();

  // What an errand would be told if it could not wait.
  absl::Status Check();

 private:
  // These require the lock.
  bool HasDesk();
  // Null if the errand is an event of a stream whose desk has gone.
  std::shared_ptr<Desk> DeskFor(const Errand& errand, const std::shared_ptr<Desk>& current);
  std::vector<Errand> TakeHeld();

  void RefuseOverdue(const std::stop_token& stop);

  const absl::Duration patience_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::shared_ptr<Desk> desk_;
  bool connecting_ = false;
  bool stopped_ = false;
  absl::Duration hold_until_;  // By SinceBoot.
  std::string why_ = "it has only just started";
  std::vector<Errand> held_;
  size_t held_bytes_ = 0;
  absl::flat_hash_map<const Peer*, std::weak_ptr<Desk>> streams_;
  std::jthread timer_;
};

}  // namespace berth
