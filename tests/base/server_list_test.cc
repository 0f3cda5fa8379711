#include "protocol/server_list.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace berth {
namespace {

using testing::ElementsAre;

TEST(ServerList, KeepsTheOrderAndDropsSpacesAndRepeats) {
  EXPECT_THAT(*ParseServerList("--server", "a:1"), ElementsAre("a:1"));
  EXPECT_THAT(*ParseServerList("--server", "b:2, [::1]:7400 ,b:2,10.0.0.1:1"),
              ElementsAre("b:2", "[::1]:7400", "10.0.0.1:1"));
}

TEST(ServerList, RefusesWhatIsNotHostsAndPorts) {
  for (const char* text : {"", ",", "a", ":1", "a:", "a:65536", "a:-1", "http://a:1", "a:1,",
                           ",a:1", "a:1,,b:2", "a,b:2", "a:1 b:2", "a:1;b:2", "a\x1b:1"}) {
    EXPECT_TRUE(absl::IsInvalidArgument(ParseServerList("--server", text).status())) << text;
  }
  EXPECT_THAT(std::string(ParseServerList("--server", "a:1,b").status().message()),
              testing::StartsWith(R"(--server: "b" in "a:1,b" is not HOST:PORT)"));
}

TEST(ServerRing, GoesRoundFromAnyStart) {
  ServerRing ring({"a:1", "b:1", "c:1"}, 7);
  std::vector<std::string> order;
  std::vector<bool> had_untried;
  for (; order.size() < 4; ring.Advance()) {
    order.push_back(ring.current());
    had_untried.push_back(ring.has_untried());
  }
  EXPECT_THAT(order, ElementsAre("b:1", "c:1", "a:1", "b:1"));
  EXPECT_THAT(had_untried, ElementsAre(true, true, false, false));
}

TEST(ServerRing, GrowsMorePatientUntilAServerAnswers) {
  ServerRing ring({"a:1", "b:1"});
  std::vector<int64_t> seconds;
  for (; seconds.size() < 8; ring.Advance()) {
    seconds.push_back(absl::ToInt64Seconds(*ring.handshake_timeout()));
  }
  EXPECT_THAT(seconds, ElementsAre(2, 2, 4, 4, 8, 8, 8, 8));
  ring.RecordSuccess();
  EXPECT_EQ(ring.handshake_timeout(), absl::Seconds(2));
  EXPECT_EQ(ServerRing({"a:1"}).handshake_timeout(), std::nullopt);
}

}  // namespace
}  // namespace berth
