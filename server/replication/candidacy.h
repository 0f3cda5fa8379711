#pragma once

#include <memory>
#include <stop_token>
#include <string>

#include "server/metrics/metrics.h"
#include "server/premises.h"
#include "server/replication/etcd_settings.h"
#include "server/replication/switchboard.h"

namespace berth {

// A server's life among its peers: it follows the log, leads whenever nobody does and it has caught
// up, and keeps the switchboard connected to whichever server leads.
class Candidacy {
 public:
  static absl::StatusOr<std::unique_ptr<Candidacy>> Create(Premises& premises,
                                                           const EtcdSettings& settings,
                                                           const std::string& address,
                                                           Switchboard& switchboard);
  virtual ~Candidacy() = default;

  // Returns at a stop, or with an error that waiting cannot mend.
  virtual absl::Status Run(const std::stop_token& stop) = 0;

  // Any thread may use the rest.
  virtual StreamEndpoint& peers() = 0;
  // Null unless this server leads.
  virtual std::shared_ptr<Desk> own_desk() const = 0;
  virtual ReplicaGauges Measure() const = 0;
  // The key takes effect if this server leads, or else when it next does.
  virtual void Adopt(KeyPair admin_key) = 0;
};

}  // namespace berth
