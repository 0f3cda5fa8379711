#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <thread>

#include "absl/status/statusor.h"
#include "storage/replication/etcd.h"

namespace berth {

// A lease in etcd, which a thread of its own renews. Any thread may use it.
class Lease {
 public:
  static absl::StatusOr<std::shared_ptr<Lease>> Acquire(Etcd& etcd, absl::Duration length);

  int64_t id() const { return id_; }

  // Returns whether the lease is certainly still valid, by this machine's clock. Once it is false,
  // it stays false. The log's safety does not depend on it; it stops a deposed leader that has
  // nothing to write from commanding agents.
  bool held() const;
  // Stops renewing it, and makes `held` false.
  void Release() { lapsed_ = true; }
  // Waits for the renewing thread to end. Only the lease's owner calls it. Afterwards the lease
  // does not use etcd, and its destructor does not block.
  void AwaitRenewer() { renewer_ = {}; }

 private:
  Lease(int64_t id, absl::Duration until)
      : id_(id), until_nanos_(absl::ToInt64Nanoseconds(until)) {}
  void Renew(Etcd& etcd, absl::Duration length, const std::stop_token& stop);

  const int64_t id_;
  std::atomic<int64_t> until_nanos_;
  mutable std::atomic<bool> lapsed_ = false;
  std::jthread renewer_;
};

}  // namespace berth
