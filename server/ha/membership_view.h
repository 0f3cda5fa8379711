#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/mutex.h"
#include "berth/v1/cluster.pb.h"
#include "storage/replication/etcd_log.h"

namespace berth {

// The servers, the leader and the log's position, as this server last read them from etcd. Any
// thread may use it.
class MembershipView {
 public:
  void Update(LogState log_state);
  // Returns an empty state until Update has been called.
  std::shared_ptr<const LogState> Read() const;

  // Returns whether `server` is running and has put the digest of `token` in etcd.
  bool VerifyPeerToken(const std::string& server, absl::string_view token) const;
  std::vector<v1::ServerStanding> ServerStatuses() const;
  // Returns the address of every server that has joined, separated by commas as --server takes
  // them.
  std::string Addresses() const;

 private:
  mutable Mutex mutex_;
  std::shared_ptr<const LogState> log_state_ ABSL_GUARDED_BY(mutex_) = std::make_shared<LogState>();
};

}  // namespace berth
