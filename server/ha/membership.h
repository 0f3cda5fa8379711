#pragma once

#include <memory>
#include <string>

#include "server/ha/lease.h"
#include "server/ha/peer_stream.h"
#include "server/tls/certificates.h"
#include "storage/replication/etcd_log.h"

namespace berth {

// This server's registration in etcd: a lease, and a ServerPresence record under it that tells
// peers how to reach and verify the server. Each lease gets a new token. One thread owns it.
class Membership {
 public:
  // `certificates` is null without TLS.
  Membership(const EtcdLog& log, std::string address, absl::Duration lease_length,
             const Certificates* certificates)
      : log_(log),
        address_(std::move(address)),
        lease_length_(lease_length),
        certificates_(certificates) {}

  // Returns false once the lease has lapsed, or once the TLS certificate has changed so that peers
  // could no longer verify it.
  bool current() const;
  // Gives up the current registration, if there is one, and registers the server again.
  absl::Status Renew();
  // Ends the lease, and any leadership with it, without waiting for it to run out.
  void Resign();

  // The next three members require that current() is true.
  const std::shared_ptr<Lease>& lease() const { return lease_; }
  // Records in etcd how much of the log the store has synced, unless that was done recently.
  absl::Status Report(const LogPosition& synced);
  absl::StatusOr<PeerDialInfo> DialInfoFor(const std::string& server, const LogState& log_state,
                                           peer::v1::Greeting::Purpose purpose) const;

 private:
  store::v1::ServerPresence Presence() const;

  const EtcdLog& log_;
  const std::string address_;
  const absl::Duration lease_length_;
  const Certificates* const certificates_;
  std::shared_ptr<Lease> lease_;
  std::string token_;
  store::v1::ServerPresence presence_;
  bool announced_ = false;
  std::optional<uint64_t> reported_;
  absl::Duration next_report_;  // On the SinceBoot clock.
};

}  // namespace berth
