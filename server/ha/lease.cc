#include "server/ha/lease.h"

#include <pthread.h>

#include "base/status.h"
#include "base/waiting.h"

namespace berth {
namespace {

// Renewals are frequent, so that most of the lease is left to outlast an election within etcd.
constexpr int kRenewalsPerLease = 10;
constexpr absl::Duration kRenewalRetry = absl::Milliseconds(50);

}  // namespace

absl::StatusOr<std::shared_ptr<Lease>> Lease::Acquire(Etcd& etcd, absl::Duration length) {
  const absl::Duration asked = SinceBoot();
  ASSIGN_OR_RETURN(const int64_t id, etcd.Grant(length));
  std::shared_ptr<Lease> lease(new Lease(id, asked + length));
  lease->renewer_ = std::jthread([&self = *lease, &etcd, length](const std::stop_token& stop) {
    pthread_setname_np(pthread_self(), "berth-lease");
    self.Renew(etcd, length, stop);
  });
  return lease;
}

bool Lease::held() const {
  if (absl::ToInt64Nanoseconds(SinceBoot()) >= until_nanos_) lapsed_ = true;
  return !lapsed_;
}

void Lease::Renew(Etcd& etcd, absl::Duration length, const std::stop_token& stop) {
  absl::Status status;
  while (Sleep(status.ok() ? length / kRenewalsPerLease : kRenewalRetry, stop) && held()) {
    const absl::Duration asked = SinceBoot();
    status = etcd.Renew(id_);
    if (status.ok()) until_nanos_ = absl::ToInt64Nanoseconds(asked + length);
    if (absl::IsNotFound(status)) Release();
  }
}

}  // namespace berth
