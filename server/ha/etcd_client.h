#pragma once

#include <memory>

#include "server/ha/etcd_settings.h"
#include "storage/replication/etcd.h"

namespace berth {

// A client of etcd's v3 API over gRPC. It uses one member until that fails, and then the next.
// Every failure is UNAVAILABLE and quotes the member's error, because the server should keep
// waiting while an operator fixes even a wrong password.
class EtcdClient : public Etcd {
 public:
  static std::unique_ptr<EtcdClient> Create(EtcdSettings settings);

  // Makes the calls that are in flight fail.
  virtual void Interrupt() = 0;
};

}  // namespace berth
