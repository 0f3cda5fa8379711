#pragma once

#include <memory>

#include "server/ha/etcd_settings.h"
#include "storage/replication/etcd.h"

namespace berth {

inline constexpr char kEtcdIsFull[] =
    "etcd has reached its quota (NOSPACE), so nothing can be changed; run `etcdctl compact "
    "REVISION`, "
    "`etcdctl defrag --cluster` and `etcdctl alarm disarm`, or raise --quota-backend-bytes and "
    "disarm the alarm";

// A client of etcd's v3 API over gRPC. It uses one member until that fails, and then the next.
// Every failure but a refused compaction is UNAVAILABLE and quotes the member's error, because the
// server should keep waiting while an operator fixes even a wrong password.
class EtcdClient : public Etcd {
 public:
  static std::unique_ptr<EtcdClient> Create(EtcdSettings settings);

  // Makes the calls that are in flight fail.
  virtual void Interrupt() = 0;
  // Whether etcd has refused a write for lack of space, and has granted no lease since.
  virtual bool is_full() const = 0;
};

}  // namespace berth
