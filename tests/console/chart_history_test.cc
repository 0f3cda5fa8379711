#include "server/wires/console/chart_history.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>

namespace berth {
namespace {

using testing::ElementsAre;

constexpr absl::Time kStart = absl::FromUnixSeconds(1'000'000);

TEST(ChartHistory, KeepsEachClustersTrendsApart) {
  ChartHistory history;
  history.Add(kStart, {{"a", "", "running", 1}, {"ab", "", "running", 7}});
  history.Add(kStart + ChartHistory::kPeriod,
              {{"a", "gpu", "needed", 4}, {"a", "", "running", 2}, {"ab", "", "running", 8}});
  const console::v1::History shown = history.Of("a");
  ASSERT_EQ(shown.trends_size(), 2);
  EXPECT_THAT(shown.trends(0).times(), ElementsAre(1'000'000, 1'000'005));
  EXPECT_THAT(shown.trends(0).values(), ElementsAre(1, 2));
  EXPECT_EQ(shown.trends(1).capacity_provider(), "gpu");
  EXPECT_THAT(shown.trends(1).values(), ElementsAre(4));
}

TEST(ChartHistory, StaysSmallAndKeepsAPeakForADay) {
  ChartHistory history;
  absl::Time now = kStart;
  const auto pass = [&](absl::Duration span, int64_t value) {
    for (const absl::Time end = now + span; now < end; now += ChartHistory::kPeriod) {
      history.Add(now, {{"a", "", "waiting", value}});
    }
    return history.Of("a").trends(0);
  };
  pass(absl::Minutes(62), 1);
  pass(ChartHistory::kPeriod, 500);
  const console::v1::Trend day = pass(absl::Hours(23.5), 1);
  EXPECT_EQ(std::ranges::count(day.values(), 500), 1);
  EXPECT_TRUE(std::ranges::is_sorted(day.times()));
  EXPECT_LE(day.values_size(), 720 + 288);
  const console::v1::Trend later = pass(absl::Hours(1), 1);
  EXPECT_EQ(std::ranges::count(later.values(), 500), 0);
}

TEST(ChartHistory, ForgetsWhatIsGoneAndWhatIsBeyondItsBound) {
  ChartHistory history;
  history.Add(kStart, {{"deleted", "", "running", 1}});
  history.Add(kStart + ChartHistory::kPeriod, {{"a", "", "running", 1}});
  EXPECT_EQ(history.Of("deleted").trends_size(), 0);

  std::vector<ChartHistory::Sample> many;
  for (size_t i = 0; i < ChartHistory::kMaxTrends; ++i)
    many.push_back({"a", std::to_string(i), "needed"});
  many.push_back({"late", "", "running"});
  history.Add(kStart + 2 * ChartHistory::kPeriod, many);
  EXPECT_EQ(history.Of("a").trends_size(), ChartHistory::kMaxTrendsShown);
  EXPECT_EQ(history.Of("late").trends_size(), 0);
}

}  // namespace
}  // namespace berth
