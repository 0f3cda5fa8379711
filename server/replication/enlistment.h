#pragma once

#include <memory>
#include <string>

#include "server/access/certificates.h"
#include "server/replication/lease.h"
#include "server/replication/peer_stream.h"
#include "storage/replication/etcd_log.h"

namespace berth {

// This server's standing in etcd: a lease, and under it the presence by which its peers know it.
// Each lease has a token of its own. For one thread.
class Enlistment {
 public:
  // `certificates` is null without TLS.
  Enlistment(const EtcdLog& log, std::string address, absl::Duration lease_length,
             const Certificates* certificates)
      : log_(log),
        address_(std::move(address)),
        lease_length_(lease_length),
        certificates_(certificates) {}

  // False once the lease has lapsed, or peers could no longer verify this server's certificate.
  bool current() const;
  // Gives up what it has, and announces the server anew.
  absl::Status Renew();
  // Ends the lease, and any leadership with it, without waiting for it to run out.
  void Resign();

  // These require that it is current.
  const std::shared_ptr<Lease>& lease() const { return lease_; }
  // Tells etcd how far the store has come, unless it has lately.
  absl::Status Report(const LogPosition& synced);
  absl::StatusOr<PeerCall> CallTo(const std::string& server, const LogSurvey& survey,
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
  absl::Duration next_report_;  // By SinceBoot.
};

}  // namespace berth
