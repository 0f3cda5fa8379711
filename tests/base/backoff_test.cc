#include "base/backoff.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdint>

namespace berth {
namespace {

TEST(Backoff, GrowsFromItsFirstDelayAndStopsAtItsLongest) {
  constexpr Backoff kDoubling{.first = absl::Seconds(5), .longest = absl::Seconds(30)};
  EXPECT_EQ(kDoubling.Delay(-1), absl::Seconds(5));
  EXPECT_EQ(kDoubling.Delay(0), absl::Seconds(5));
  EXPECT_EQ(kDoubling.Delay(2), absl::Seconds(20));
  EXPECT_EQ(kDoubling.Delay(3), absl::Seconds(30));
  EXPECT_EQ(kDoubling.Delay(INT64_MAX), absl::Seconds(30));

  constexpr Backoff kGentle{absl::Seconds(4), absl::Seconds(6), 1.25};
  EXPECT_EQ(kGentle.After(absl::Seconds(4)), absl::Seconds(5));
  EXPECT_EQ(kGentle.After(absl::Seconds(5)), absl::Seconds(6));
}

TEST(Backoff, JitterSpreadsOverItsWholeRangeAndNoFurther) {
  absl::Duration least = absl::InfiniteDuration();
  absl::Duration most;
  for (int draw = 0; draw < 1000; ++draw) {
    const absl::Duration delay = WithJitter(absl::Seconds(10), 0.5);
    least = std::min(least, delay);
    most = std::max(most, delay);
  }
  EXPECT_GE(least, absl::Seconds(5));
  EXPECT_LT(least, absl::Seconds(6));
  EXPECT_GT(most, absl::Seconds(9));
  EXPECT_LE(most, absl::Seconds(10));
}

}  // namespace
}  // namespace berth
