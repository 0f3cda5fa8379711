#pragma once

#include <absl/container/btree_map.h>
#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <cstdint>
#include <string>

namespace berth {

namespace config::v1 {
class ServerConfig;
}

inline constexpr int32_t kMaxLogRetentionDays = 3653;
inline constexpr int64_t kMaxLogMebibytes = int64_t{1} << 30;

// How much of each cluster's output the log store keeps.
struct LogLimits {
  struct OfCluster {
    absl::Duration retention = absl::InfiniteDuration();
    int64_t max_bytes = int64_t{10} << 30;
  };

  // Checks all of the config's `logs`, including where they are kept.
  static absl::StatusOr<LogLimits> FromConfig(const config::v1::ServerConfig& config);

  const OfCluster& Of(const std::string& cluster) const {
    const auto own = clusters.find(cluster);
    return own == clusters.end() ? usual : own->second;
  }

  OfCluster usual;
  absl::btree_map<std::string, OfCluster> clusters;
};

}  // namespace berth
