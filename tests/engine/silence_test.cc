#include <algorithm>
#include <cstdint>
#include <string>

#include "absl/strings/str_cat.h"
#include "tests/engine/world/endpoints.h"

namespace berth {
namespace {

// A service with one endpoint on each host. The hosts' heartbeats are spread over the period.
class Silence : public testing::Test {
 protected:
  void Serve(int hosts) {
    AddHosts(hosts);
    tasks = Expose(world, "web", world.Define("web", kListensOn80), hosts);
    world.Advance(absl::Minutes(1));
    ASSERT_THAT(Published(world), SizeIs(hosts));
  }

  void AddHosts(int count) {
    for (int added = 0; added < count; ++added) {
      AddHostAt(world, absl::StrCat("192.0.2.", world.hosts().size() + 1));
      world.Advance(absl::Seconds(5) / count);
    }
  }

  void Cut(int first, int count) {
    for (int index = first; index < first + count; ++index) host(index).GoSilent();
  }

  // Fails the test if any endpoint is withdrawn from now on.
  void RequireAllEndpoints() {
    world.always = [this] { EXPECT_THAT(Published(world), SizeIs(tasks.size())); };
  }

  Host& host(int index) { return world.hosts()[index]; }
  const Instance& InstanceAt(int index) {
    return *world.state().FindInstance(*InstanceId::Parse(host(index).id()));
  }
  int InOutage() { return world.state().FindCluster("default")->totals.instances_in_outage; }
  bool IsPublished(int index) {
    return std::ranges::any_of(Published(world), [&](const std::string& target) {
      return target.starts_with(host(index).hello.address() + ":");
    });
  }
  int TasksStarted() {
    int starts = 0;
    for (const Host& one : world.hosts()) starts += one.starts();
    return starts;
  }

  Ids tasks;
  World world;
};

TEST_F(Silence, OfOneOfTwoHostsWithdrawsItsEndpointsWithin15SecondsWheneverItBegins) {
  Serve(2);
  EndpointReader reader(world);
  for (int phase = 0; phase < 10; ++phase) {
    world.Advance(absl::Milliseconds(500) * phase);
    Cut(0, 1);
    world.Advance(absl::Milliseconds(7999));
    EXPECT_TRUE(IsPublished(0));
    world.Advance(absl::Milliseconds(5001));
    EXPECT_FALSE(IsPublished(0));
    EXPECT_THAT(reader.Read(), SizeIs(1));

    host(0).Disconnect();
    host(0).Connect();
    EXPECT_EQ(reader.Read(), tasks);
    EXPECT_TRUE(IsPublished(0));
  }
}

TEST_F(Silence, OfOneHostIsNoOutageThoughItHasLeftAnInstanceBehind) {
  Serve(2);
  host(0).PowerOff();
  world.Advance(absl::Seconds(1));
  Host& rebuilt = world.hosts().emplace_back(world, kS, 3);
  rebuilt.hello.set_host_id(host(0).name());
  rebuilt.Connect();
  world.Advance(absl::Seconds(20));
  Cut(1, 1);
  world.Advance(absl::Seconds(14));
  EXPECT_EQ(InOutage(), 0);
  EXPECT_FALSE(IsPublished(1));
}

TEST_F(Silence, OfHostsThatShareAnIdIsStillAnOutage) {
  for (int number = 1; number <= 3; ++number) {
    Host& twin = world.hosts().emplace_back(world, kS, number);
    twin.hello.set_host_id("localhost");
    twin.Connect();
    world.Advance(absl::Seconds(1));
  }
  world.Advance(absl::Minutes(1));
  Cut(0, 2);
  world.Advance(absl::Seconds(20));
  EXPECT_EQ(InOutage(), 2);
}

TEST_F(Silence, EndsWithAHeartbeatOnTheSameLink) {
  Serve(2);
  host(0).Disconnect();
  host(0).Connect();
  world.Settle();
  Cut(0, 1);
  world.Advance(absl::Seconds(14));
  ASSERT_FALSE(IsPublished(0));
  host(0).EndSilence();
  agent::v1::AgentMessage beat;
  beat.mutable_heartbeat();
  host(0).Send(beat);
  world.Settle();
  EXPECT_TRUE(IsPublished(0));
}

TEST_F(Silence, OutlastsARestartOfTheServer) {
  Serve(2);
  host(0).PowerOff();
  world.Advance(absl::Seconds(13));
  world.Restart();
  EXPECT_FALSE(IsPublished(0));
  EXPECT_TRUE(IsPublished(1));
}

TEST_F(Silence, IsNoticedAsSoonJustAfterARestartOfTheServer) {
  Serve(2);
  world.Restart();
  Cut(0, 1);
  world.Advance(absl::Seconds(13));
  EXPECT_FALSE(IsPublished(0));
}

TEST_F(Silence, OfAnAgentThatRestartsWithdrawsNothing) {
  Serve(2);
  RequireAllEndpoints();
  for (int phase = 0; phase < 10; ++phase) {
    world.Advance(absl::Milliseconds(500) * phase);
    host(0).Disconnect();
    world.Advance(absl::Seconds(12));
    host(0).Connect();
  }
}

TEST_F(Silence, OfAnAgentThatIsSlowToFindARestartedServerWithdrawsNothing) {
  Serve(3);
  world.Restart(absl::Minutes(5), /*hosts_return=*/false);
  host(0).Connect();
  host(1).Connect();
  world.Advance(absl::Seconds(29));
  EXPECT_TRUE(IsPublished(2));
  world.Advance(absl::Seconds(1));
  EXPECT_FALSE(IsPublished(2));
}

TEST_F(Silence, ThatAStalledServerMayHaveCausedWithdrawsNothing) {
  Serve(3);
  Cut(0, 1);
  world.Advance(absl::Seconds(7));
  world.Turn();
  world.engine().OnPause(absl::Seconds(7));
  world.Advance(absl::Seconds(29));
  EXPECT_TRUE(IsPublished(0));
  world.Advance(absl::Seconds(1));
  EXPECT_FALSE(IsPublished(0));
}

TEST_F(Silence, OfTheOnlyHostWithdrawsNothingUntilAnotherIsHeard) {
  Serve(1);
  Cut(0, 1);
  world.Advance(absl::Minutes(1));
  EXPECT_TRUE(IsPublished(0));
  AddHosts(1);
  EXPECT_FALSE(IsPublished(0));
}

TEST_F(Silence, OfHalfOfTheHostsIsNoOutage) {
  Serve(10);
  Cut(0, 5);
  world.Advance(absl::Seconds(13));
  EXPECT_THAT(Published(world), SizeIs(5));
  EXPECT_EQ(InOutage(), 0);
}

TEST_F(Silence, OfMostHostsWithdrawsAndReplacesNothingForAsLongAsItLasts) {
  Serve(10);
  RequireAllEndpoints();
  for (int index = 0; index < 6; ++index) host(index).GoSilent();
  world.Advance(absl::Minutes(10));
  EXPECT_EQ(InOutage(), 6);
  EXPECT_TRUE(InstanceAt(0).lost());

  for (int index = 0; index < 6; ++index) host(index).PowerOff();
  world.Restart();
  world.Advance(absl::Hours(2));
  EXPECT_EQ(InOutage(), 6);
  EXPECT_EQ(TasksStarted(), 10);
}

TEST_F(Silence, ThatSpreadsToMostHostsGivesTheFirstTheirTrafficBack) {
  Serve(3);
  Cut(0, 1);
  world.Advance(absl::Seconds(30));
  ASSERT_FALSE(IsPublished(0));
  Cut(1, 1);
  world.Advance(absl::Seconds(13));
  EXPECT_THAT(Published(world), SizeIs(3));
  EXPECT_EQ(InOutage(), 2);
}

TEST_F(Silence, ThatOutlastsAnOutageWithdrawsSoonAndReplacesLater) {
  Serve(3);
  Cut(0, 3);
  world.Advance(absl::Minutes(10));
  host(0).Connect();
  host(1).Connect();
  world.Advance(absl::Seconds(12));
  EXPECT_TRUE(IsPublished(2));
  world.Advance(absl::Seconds(1));
  EXPECT_FALSE(IsPublished(2));
  world.Advance(absl::Seconds(106));
  EXPECT_EQ(TasksStarted(), 3);
  world.Advance(absl::Seconds(1));
  EXPECT_EQ(TasksStarted(), 4);
  EXPECT_EQ(InOutage(), 0);
}

// The parameter is the number of hosts that were all lost together before four others joined.
class SilenceBesideLostHosts : public Silence, public testing::WithParamInterface<int> {};

TEST_P(SilenceBesideLostHosts, IsOneFailure) {
  const int lost = GetParam();
  AddHosts(lost);
  for (Host& old : world.hosts()) old.PowerOff();
  world.Advance(absl::Minutes(2));
  ASSERT_TRUE(InstanceAt(0).lost());
  Serve(4);

  Cut(lost, 1);
  world.Advance(absl::Seconds(13));
  EXPECT_FALSE(IsPublished(lost));
  world.Advance(absl::Seconds(107));
  EXPECT_EQ(TasksStarted(), 5);
}

INSTANTIATE_TEST_SUITE_P(AsManyOrMore, SilenceBesideLostHosts, testing::Values(4, 9));

TEST(CommitStamp, IsOnDiskWhenItsMessageLeavesAndGrowsAcrossRestarts) {
  World world;
  Host& host = world.AddHost();
  const uint64_t welcomed_at = host.heard.back().commit();
  EXPECT_EQ(welcomed_at, world.disk.Sync());

  const std::string definition = world.Define("job");
  world.Run(definition);
  const uint64_t assigned_at = host.heard.back().commit();
  EXPECT_GT(assigned_at, welcomed_at);

  world.disk_syncs = false;
  world.Submit("RunTask", "taskDefinition: '" + definition + "'");
  world.Advance(absl::Seconds(5));
  EXPECT_EQ(host.last_commit(), assigned_at);
  world.disk_syncs = true;
  world.Restart();
  EXPECT_GT(host.last_commit(), assigned_at);
}

}  // namespace
}  // namespace berth
