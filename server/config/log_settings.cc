#include "server/config/log_settings.h"

#include <absl/strings/match.h>

#include <optional>

#include "base/status.h"
#include "base/text.h"
#include "berth/config/v1/config.pb.h"
#include "server/rpc/errors.h"
#include "server/rpc/field_rules.h"

namespace berth {
namespace {

absl::Status CheckLogLocation(const config::v1::Logs& logs) {
  if (!logs.folder().empty() && !absl::StartsWith(logs.folder(), "/"))
    return InvalidParameter("logs.folder", Quote(logs.folder()), " is relative; give a whole path");
  if (!logs.has_bucket()) return absl::OkStatus();
  if (!logs.folder().empty())
    return InvalidParameter("logs.folder", "is not used beside a bucket; remove one of them");
  const config::v1::LogBucket& bucket = logs.bucket();
  if (!absl::StartsWith(bucket.endpoint(), "http://") &&
      !absl::StartsWith(bucket.endpoint(), "https://")) {
    return InvalidParameter(
        "logs.bucket.endpoint", Quote(bucket.endpoint()),
        " is not valid; give a URL, such as https://s3.eu-west-1.amazonaws.com");
  }
  if (bucket.name().empty() || bucket.name().find_first_of("/: ") != std::string::npos) {
    return InvalidParameter("logs.bucket.name", Quote(bucket.name()),
                            " is not valid; give the bucket's name alone, and any path as prefix");
  }
  return bucket.region().empty() ? absl::OkStatus()
                                 : CheckName("logs.bucket.region", bucket.region());
}

absl::Status SetLogRetention(const std::string& field, int32_t days, LogLimits::OfCluster& limits) {
  limits.retention = absl::Hours(24) * days;
  return CheckRange(field, days, 1, kMaxLogRetentionDays);
}

absl::Status SetLogSize(const std::string& field, int32_t mebibytes, LogLimits::OfCluster& limits) {
  limits.max_bytes = int64_t{mebibytes} << 20;
  return CheckRange(field, mebibytes, 1, kMaxLogMebibytes);
}

}  // namespace

absl::StatusOr<LogLimits> LogLimits::FromConfig(const config::v1::ServerConfig& config) {
  if (config.has_log_tail_kib() && config.log_tail_kib() == 0) {
    return InvalidParameter(
        "logTailKib", "0 would keep no output, but the log store keeps all of ",
        "it; remove the setting, and limit what is kept with logs.retentionDays");
  }
  const config::v1::Logs& logs = config.logs();
  RETURN_IF_ERROR(CheckLogLocation(logs));
  LogLimits limits;
  if (logs.has_retention_days())
    RETURN_IF_ERROR(SetLogRetention("logs.retentionDays", logs.retention_days(), limits.usual));
  if (logs.has_cluster_max_mib())
    RETURN_IF_ERROR(SetLogSize("logs.clusterMaxMib", logs.cluster_max_mib(), limits.usual));
  const auto add = [&](const std::string& path, const config::v1::ClusterLogs& cluster) {
    RETURN_IF_ERROR(CheckName(path + ".name", cluster.name()));
    const auto [own, is_new] = limits.clusters.try_emplace(cluster.name(), limits.usual);
    if (!is_new)
      return InvalidParameter(path + ".name", Quote(cluster.name()),
                              " is listed twice; remove one");
    if (cluster.has_retention_days())
      RETURN_IF_ERROR(
          SetLogRetention(path + ".retentionDays", cluster.retention_days(), own->second));
    return cluster.has_max_mib() ? SetLogSize(path + ".maxMib", cluster.max_mib(), own->second)
                                 : absl::OkStatus();
  };
  RETURN_IF_ERROR(CheckEach("logs.clusters", logs.clusters(), add));
  return limits;
}

}  // namespace berth
