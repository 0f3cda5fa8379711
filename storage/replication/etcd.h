#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "berth/etcd/v1/etcd.pb.h"

namespace berth {

// The interface to etcd. Calls block, and any thread may make them. After UNAVAILABLE a call may
// have taken effect, may not have, or may still do so. A call may also be sent twice, and then
// returns the second answer.
class Etcd {
 public:
  virtual ~Etcd() = default;

  virtual absl::StatusOr<etcd::v1::TxnResponse> Transact(const etcd::v1::TxnRequest& request) = 0;

  // Discards etcd's history before `revision`, and returns once its space can be used again. It
  // returns PERMISSION_DENIED if the user may not.
  virtual absl::Status Compact(int64_t revision) = 0;

  // A lease lasts at least `length` from when its grant or last renewal was requested. Renewing a
  // lease that has ended returns NOT_FOUND, and revoking one succeeds.
  virtual absl::StatusOr<int64_t> Grant(absl::Duration length) = 0;
  virtual absl::Status Renew(int64_t lease) = 0;
  virtual absl::Status Revoke(int64_t lease) = 0;
};

}  // namespace berth
