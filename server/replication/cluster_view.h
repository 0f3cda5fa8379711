#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "berth/v1/cluster.pb.h"
#include "storage/replication/etcd_log.h"

namespace berth {

// What this server last learnt from etcd. Any thread may use it.
class ClusterView {
 public:
  void Post(LogSurvey survey);
  // Empty before the first posting.
  std::shared_ptr<const LogSurvey> Read() const;

  // Whether `server` runs, and has put the digest of `token` in etcd.
  bool Vouches(const std::string& server, absl::string_view token) const;
  std::vector<v1::ServerStanding> Standings() const;
  // Each server that has joined, with commas between, as --server takes them.
  std::string Addresses() const;

 private:
  mutable std::mutex mutex_;
  std::shared_ptr<const LogSurvey> survey_ = std::make_shared<LogSurvey>();
};

}  // namespace berth
