#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "berth/etcd/v1/etcd.pb.h"

namespace berth {

// The seam to etcd. Calls block, and any thread may make them. UNAVAILABLE means that a call may
// have taken effect, may not have, or may yet. A call may also be sent twice, and give the second
// answer.
class Etcd {
 public:
  virtual ~Etcd() = default;

  virtual absl::StatusOr<etcd::v1::TxnResponse> Transact(const etcd::v1::TxnRequest& request) = 0;

  // Returns once the room that the history before `revision` took can be used again.
  virtual absl::Status Compact(int64_t revision) = 0;

  // A lease lasts at least `length` from the moment when it was asked for, or last asked to be
  // renewed. Renewing one that has ended is NOT_FOUND; revoking it is no error.
  virtual absl::StatusOr<int64_t> Grant(absl::Duration length) = 0;
  virtual absl::Status Renew(int64_t lease) = 0;
  virtual absl::Status Revoke(int64_t lease) = 0;
};

}  // namespace berth
