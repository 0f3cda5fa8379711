#pragma once

#include <future>
#include <memory>
#include <string>

#include "server/replication/relay.h"
#include "server/replication/switchboard.h"

namespace berth {

// Keeps a follower's switchboard connected to the leader. It never waits for the leader, since one
// that has gone silent must not keep its followers from campaigning. For one thread.
class Uplink {
 public:
  // The leader may be silent for `patience`.
  Uplink(Switchboard& switchboard, absl::Duration patience)
      : switchboard_(switchboard), patience_(patience) {}
  ~Uplink() { Close(); }

  // Dials, unless it has a relay or is dialling. UNAVAILABLE until there is a relay.
  absl::Status Keep(const PeerCall& leader);
  // Closes, unless it is to that server.
  void CloseUnlessTo(const std::string& leader);
  // Closes, once the calls in hand are answered or its patience has run out.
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
