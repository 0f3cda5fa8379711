#include "base/host_and_port.h"

#include <gtest/gtest.h>

namespace berth {
namespace {

TEST(HostAndPort, ParsesNamesAndBothKindsOfAddress) {
  const HostAndPort named = HostAndPort::Parse("berth.example:65535").value();
  EXPECT_EQ(named.host, "berth.example");
  EXPECT_EQ(named.port, 65535);
  const HostAndPort ipv6 = HostAndPort::Parse("[::1]:0").value();
  EXPECT_EQ(ipv6.host, "[::1]");
  EXPECT_EQ(ipv6.bare_host(), "::1");
  EXPECT_EQ(ipv6.port, 0);
}

TEST(HostAndPort, RefusesWhatIsNotOneAddress) {
  for (const char* text : {"", "7400", ":7400", "a", "a:", "a:x", "a:-1", "a:65536", "[::1]",
                           "a: 1", "a:1,b:2", "a:1;b:2", "a:1 b:2", "http://a:1"}) {
    EXPECT_FALSE(HostAndPort::Parse(text)) << text;
  }
}

TEST(HostAndPort, HostOfTakesAnAddressWithOrWithoutAPort) {
  EXPECT_EQ(HostOf("a:1"), "a");
  EXPECT_EQ(HostOf("a"), "a");
  EXPECT_EQ(HostOf("[::1]:1"), "[::1]");
  EXPECT_EQ(HostOf("[::1]"), "[::1]");
}

}  // namespace
}  // namespace berth
