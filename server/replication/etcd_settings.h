#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/channel.h"
#include "berth/config/v1/config.pb.h"

namespace berth {

// The config's `etcd`, checked, and with its defaults.
struct EtcdSettings {
  static absl::StatusOr<EtcdSettings> FromConfig(const config::v1::Etcd& config);

  // These two read their files anew, so that those can be replaced.
  absl::StatusOr<ChannelSecurity> ReadSecurity() const;
  absl::StatusOr<std::string> ReadPassword() const;

  // How long a failover takes at most, if etcd and another server are well.
  absl::Duration failover() const { return lease + absl::Seconds(2); }

  config::v1::Etcd config;
  std::vector<std::string> endpoints;  // HOST:PORT.
  bool tls = false;
  std::string prefix = "/berth/";
  absl::Duration lease = absl::Seconds(3);
  uint64_t max_log_bytes = uint64_t{512} << 20;
};

}  // namespace berth
