#include "cli/flags/moment.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

namespace berth::cli {
namespace {

// Reads `text` at noon in UTC, two hours east of there. Returns the time in UTC, or the error.
std::string MomentOf(const std::string& text) {
  const absl::Time noon = absl::FromCivil(absl::CivilHour(2027, 1, 31, 12), absl::UTCTimeZone());
  const absl::StatusOr<absl::Time> time =
      ParseMoment("--since", text, noon, absl::FixedTimeZone(2 * 3600));
  return time.ok() ? absl::FormatTime("%m-%d %H:%M:%E*S", *time, absl::UTCTimeZone())
                   : std::string(time.status().message());
}

TEST(Moment, IsATimeAgo) {
  EXPECT_EQ(MomentOf("90s"), "01-31 11:58:30");
  EXPECT_EQ(MomentOf("1h30m"), "01-31 10:30:00");
  EXPECT_EQ(MomentOf("3d"), "01-28 12:00:00");
}

TEST(Moment, IsLocalUnlessItNamesAZone) {
  EXPECT_EQ(MomentOf("2027-01-30"), "01-29 22:00:00");
  EXPECT_EQ(MomentOf("2027-01-30 14:00"), "01-30 12:00:00");
  EXPECT_EQ(MomentOf("2027-01-30T14:00:01.5"), "01-30 12:00:01.5");
  EXPECT_EQ(MomentOf("2027-01-30T14:00:00Z"), "01-30 14:00:00");
  EXPECT_EQ(MomentOf("2027-01-30T14:00:00-05:00"), "01-30 19:00:00");
}

TEST(Moment, AnythingElseIsNamed) {
  for (const std::string text : {"10", "-5m", "inf", "infinite-past", "2027-02-30", "today"})
    EXPECT_THAT(MomentOf(text), testing::StartsWith("--since: \"" + text + "\" is not a time"));
}

}  // namespace
}  // namespace berth::cli
