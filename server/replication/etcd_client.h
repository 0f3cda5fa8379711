#pragma once

#include <memory>

#include "server/replication/etcd_settings.h"
#include "storage/replication/etcd.h"

namespace berth {

// etcd's v3 API over gRPC. It keeps to one member until that fails, and then takes the next. Every
// failure is UNAVAILABLE, with the member and its words: a wrong password, like a lost quorum, is
// for an operator to mend while the server waits.
class EtcdClient : public Etcd {
 public:
  static std::unique_ptr<EtcdClient> Create(EtcdSettings settings);

  // Fails the calls that are under way.
  virtual void Interrupt() = 0;
};

}  // namespace berth
