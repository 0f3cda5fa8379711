// The config of the log store.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <utility>
#include <vector>

#include "base/status.h"
#include "berth/config/v1/config.pb.h"
#include "codec/document.h"
#include "server/config/log_settings.h"

namespace berth {
namespace {

absl::StatusOr<LogLimits> ReadLogLimits(const std::string& text) {
  config::v1::ServerConfig config;
  RETURN_IF_ERROR(ParseDocument(text, config));
  return LogLimits::FromConfig(config);
}

TEST(LogConfig, AClusterHasTheUsualLimitsThatItDoesNotReplace) {
  const absl::StatusOr<LogLimits> limits = ReadLogLimits(
      "logs: {retentionDays: 2, clusterMaxMib: 5000, clusters: [{name: lab, maxMib: 1}]}");
  ASSERT_TRUE(limits.ok()) << limits.status();
  EXPECT_EQ(limits->Of("lab").max_bytes, 1 << 20);
  EXPECT_EQ(limits->Of("lab").retention, absl::Hours(48));
  EXPECT_EQ(limits->Of("other").max_bytes, int64_t{5000} << 20);
}

TEST(LogConfig, EachFaultNamesItsField) {
  const std::vector<std::pair<std::string, std::string>> faults = {
      {"logTailKib: 0", "logTailKib"},
      {"logs: {folder: logs}", "logs.folder"},
      {"logs: {folder: /logs, bucket: {endpoint: 'http://s3.test', name: a}}", "logs.folder"},
      {"logs: {bucket: {endpoint: s3.test, name: a}}", "logs.bucket.endpoint"},
      {"logs: {bucket: {endpoint: 'http://s3.test', name: a/b}}", "logs.bucket.name"},
      {"logs: {retentionDays: 0}", "logs.retentionDays"},
      {"logs: {clusterMaxMib: -1}", "logs.clusterMaxMib"},
      {"logs: {clusters: [{name: lab}, {name: lab}]}", "logs.clusters[1].name"}};
  for (const auto& [text, field] : faults) {
    EXPECT_THAT(std::string(ReadLogLimits(text).status().message()), testing::StartsWith(field))
        << text;
  }
}

}  // namespace
}  // namespace berth
