#pragma once

#include <future>
#include <memory>
#include <string>

#include "server/ha/forwarder.h"
#include "server/ha/request_router.h"

namespace berth {

// Keeps a follower's RequestRouter connected to the leader through a Forwarder. It never blocks on
// the leader, because a silent leader must not keep its followers from campaigning. One thread owns
// it.
class LeaderConnection {
 public:
  // The connection closes if the leader is silent for `timeout`.
  LeaderConnection(RequestRouter& router, absl::Duration timeout)
      : router_(router), timeout_(timeout) {}
  ~LeaderConnection() { Close(); }

  // Starts to connect, unless it is connected or connecting. It returns UNAVAILABLE until it is
  // connected.
  absl::Status EnsureConnected(const PeerDialInfo& leader);
  // Closes the connection unless it goes to `leader`.
  void CloseUnlessTo(const std::string& leader);
  // Closes the connection once the calls in flight have been answered or the timeout has passed.
  void Finish();
  void Close();

 private:
  RequestRouter& router_;
  const absl::Duration timeout_;
  std::string leader_;
  std::stop_source cut_;
  std::future<absl::StatusOr<std::shared_ptr<Forwarder>>> dialling_;
  std::shared_ptr<Forwarder> forwarder_;
  absl::Status last_failure_;
};

}  // namespace berth
