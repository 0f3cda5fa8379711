#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "berth/config/v1/config.pb.h"
#include "protocol/channel.h"

namespace berth {

// The config's `etcd` section, validated and with its defaults filled in.
struct EtcdSettings {
  static absl::StatusOr<EtcdSettings> FromConfig(const config::v1::Etcd& config);

  // These two read their files on each call, so that the files can be replaced while the server
  // runs.
  absl::StatusOr<ChannelSecurity> ReadSecurity() const;
  absl::StatusOr<std::string> ReadPassword() const;

  // Returns the longest that a failover takes while etcd and another server are healthy.
  absl::Duration failover() const { return lease + absl::Seconds(2); }

  config::v1::Etcd config;
  std::vector<std::string> endpoints;  // HOST:PORT.
  bool tls = false;
  std::string prefix = "/berth/";
  absl::Duration lease = absl::Seconds(3);
  uint64_t max_log_bytes = uint64_t{512} << 20;
};

}  // namespace berth
