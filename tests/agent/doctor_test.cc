#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "agent/doctor/checks.h"

namespace berth::agent {
namespace {

using ::testing::HasSubstr;

Finding WithSkew(int ahead_seconds, int round_trip_seconds = 0) {
  const absl::Time asked_at = absl::FromUnixSeconds(1'800'000'000);
  return CheckClock({asked_at, asked_at - absl::Seconds(ahead_seconds),
                     asked_at + absl::Seconds(round_trip_seconds)});
}

TEST(Doctor, BlamesTheClockOnlyForWhatASlowAnswerCannotExplain) {
  EXPECT_EQ(WithSkew(1).verdict, Finding::kOk);
  EXPECT_EQ(WithSkew(-9, /*round_trip_seconds=*/9).verdict, Finding::kOk);
  EXPECT_EQ(WithSkew(-9).verdict, Finding::kWarning);
  EXPECT_EQ(WithSkew(-9).detail, "9s behind the server's");
  EXPECT_EQ(WithSkew(300).verdict, Finding::kFailed);
  EXPECT_EQ(WithSkew(300).detail, "5m ahead of the server's");
}

TEST(Doctor, FailsAnEngineThatCannotEnforceLimits) {
  EXPECT_EQ(CheckCgroups({.limits_memory = true, .limits_cpu = true}).verdict, Finding::kOk);
  EXPECT_THAT(CheckCgroups({.limits_cpu = true}).remedy, HasSubstr("cgroup_enable=memory"));
  EXPECT_EQ(CheckCgroups({.limits_memory = true}).verdict, Finding::kFailed);
}

}  // namespace
}  // namespace berth::agent
