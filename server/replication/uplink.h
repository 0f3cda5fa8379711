#pragma once

#include <future>
#include <memory>
#include <string>

#include "server/replication/relay.h"
#include "server/replication/switchboard.h"

namespace berth {

// Keeps a follower's RequestRouter connected to the leader through a Forwarder. It never blocks on
// the leader, because a silent leader must not keep its followers from campaigning. One thread owns
// it.
class Uplink {
 public:
  // The connection closes if the leader is silent for `timeout`.
  Uplink(Switchboard& switchboard, absl::Duration patience)
      : switchboard_(switchboard), patience_(patience) {}
  ~Uplink() { Close(); }

  // Starts to connect, unless it is connected or connecting. It returns UNAVAILABLE until it is
  // connected.
  absl::Status Keep(const PeerCall& leader);
  // Closes the connection unless it goes to `leader`.
  void CloseUnlessTo(const std::string& leader);
  // Closes the connection once the calls in flight have been answered or the timeout has passed.
  void Finish();
  void Close();

 private:
  Switchboard& switchboard_;
  const absl::Duration patience_;
  std::string leader_;
  std::stop_source cut_;
  std::future<absl::StatusOr<std::shared_ptr<Relay>>> dialling_;
  std::shared_ptr<Relay> relay_;
  absl::Status last_failure_;
};

}  // namespace berth
