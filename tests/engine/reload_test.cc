// A new config for an engine that runs.

#include <string>

#include "base/status.h"
#include "codec/document.h"
#include "server/config/config_change.h"
#include "tests/engine/world/batch.h"
#include "tests/engine/world/scaling.h"

namespace berth {
namespace {

using absl::StrCat;

config::v1::ServerConfig ConfigOf(const std::string& inside) {
  config::v1::ServerConfig config;
  EXPECT_EQ(ParseDocument("--- {" + inside + "}", config), absl::OkStatus());
  return config;
}

class ReloadedWorld : public World {
 public:
  explicit ReloadedWorld(const std::string& config) : World(config), config_(ConfigOf(config)) {}

  absl::Status Reload(const std::string& config) {
    ASSIGN_OR_RETURN(const ConfigChange change, ConfigChange::Between(config_, ConfigOf(config)));
    RETURN_IF_ERROR(change.CheckStrandsNothing(state()));
    config_ = change.after;
    static_cast<Settings&>(settings()) = change.settings;
    engine().BeginTurn(clocks());
    engine().Reconfigure(change.settings);
    Settle();
    CheckInvariants();
    return absl::OkStatus();
  }

 private:
  config::v1::ServerConfig config_;
};

std::string OneSubnet(const std::string& cidr, const std::string& zone = "a") {
  return StrCat("subnets: [{id: net, zone: ", zone, ", cidr: ", cidr, "}]");
}

std::string CpuGroupOf(int max, const char* shape = kShapeS) {
  return Groups({ExecGroup("cpu", StrCat("max: ", max, ", ", shape))});
}

TEST(Reload, NamesWhatItChangesAndWhatNeedsARestart) {
  const auto change = ConfigChange::Between(
      ConfigOf(OneSubnet("10.0.0.0/24") + ", " + CpuGroupOf(1)),
      ConfigOf("subnets: [{id: new, cidr: 10.1.0.0/24}], historyDays: 2, region: eu-west-1, "
               "access: {openMetrics: true}, " +
               CpuGroupOf(2)));
  EXPECT_THAT(change->reloaded, ElementsAre("subnet new added", "subnet net removed",
                                            "group cpu changed", "historyDays changed"));
  EXPECT_THAT(change->need_restart, ElementsAre("region", "access.openMetrics"));
  EXPECT_EQ(change->settings.region, "us-east-1");
  EXPECT_THAT(ConfigChange::Between({}, ConfigOf("accountId: x")).status().message(),
              HasSubstr("accountId"));
}

TEST(Reload, ALargerSubnetWakesItsTasksAndKeepsTheAddressesThatAreTaken) {
  ReloadedWorld world(OneSubnet("10.0.0.0/29"));
  world.AddHost({.enis = 10});
  const Ids tasks = world.Run(world.Define("web", "memory: 9", "networkMode: awsvpc"),
                              "count: 5, wait: {}, " + InSubnets("net"));
  EXPECT_EQ(CountWith(world, tasks, "RUNNING"), 3);
  ASSERT_EQ(world.Reload(OneSubnet("10.0.0.0/28")), absl::OkStatus());
  EXPECT_EQ(CountWith(world, tasks, "RUNNING"), 5);
  EXPECT_EQ(world.state().subnets().Find("net")->addresses.free(), 11 - 5);
}

TEST(Reload, ASubnetInTheHostsZoneWakesATaskThatCouldNeverFit) {
  ReloadedWorld world(OneSubnet("10.0.0.0/24", "b"));
  world.AddHost();
  const Ids tasks = world.Run(world.Define("web", "memory: 9", "networkMode: awsvpc"),
                              "wait: {}, " + InSubnets("net"));
  EXPECT_EQ(world.StatusOf(tasks.at(0)), "PROVISIONING");
  ASSERT_EQ(world.Reload(OneSubnet("10.0.0.0/24")), absl::OkStatus());
  EXPECT_EQ(world.StatusOf(tasks.at(0)), "RUNNING");
}

TEST(Reload, KeepsASubnetWhileATaskRunsInIt) {
  ReloadedWorld world(OneSubnet("10.0.0.0/24"));
  world.AddHost();
  const Ids tasks =
      world.Run(world.Define("web", "memory: 9", "networkMode: awsvpc"), InSubnets("net"));
  for (const std::string& config :
       {std::string(), OneSubnet("10.1.0.0/24"), OneSubnet("10.0.0.0/24", "b")}) {
    EXPECT_THAT(world.Reload(config).message(), HasSubstr("runs at 10.0.0.4 in subnet \"net\""));
  }
  world.Stop(tasks.at(0));
  EXPECT_EQ(world.Reload(""), absl::OkStatus());
  EXPECT_THAT(world.state().subnets().all(), IsEmpty());
}

TEST(Reload, AGroupIsAddedGrownAndRemovedOnceNothingUsesIt) {
  ReloadedWorld world("");
  ASSERT_EQ(world.Reload(CpuGroupOf(1)), absl::OkStatus());
  Provide(world, "cpu");
  const Ids tasks = world.Run(world.Define("big", "memory: 3000"), "count: 2");
  world.Advance(absl::Minutes(2));
  EXPECT_EQ(CountWith(world, tasks, "RUNNING"), 1);

  ASSERT_EQ(world.Reload(CpuGroupOf(2)), absl::OkStatus());
  world.Advance(absl::Minutes(2));
  EXPECT_EQ(CountWith(world, tasks, "RUNNING"), 2);
  EXPECT_EQ(world.cloud.launches(), 2);
  EXPECT_THAT(world.Reload("").message(), HasSubstr("group cpu has 2 machines"));

  for (const std::string& task : tasks) world.Stop(task);
  world.Advance(absl::Minutes(20));
  EXPECT_THAT(world.Reload("").message(), HasSubstr("group cpu is used by capacity provider cpu"));
  world.Call<v1::PutClusterCapacityProvidersResponse>("cluster: default");
  EXPECT_THAT(world.Reload("").message(), HasSubstr("delete the provider"));
  world.Call<v1::DeleteCapacityProviderResponse>("capacityProvider: cpu");
  ASSERT_EQ(world.Reload(""), absl::OkStatus());
  const size_t listings = world.cloud.Calls(DriverCall::kList).size();
  world.Advance(absl::Hours(1));
  EXPECT_THAT(world.cloud.Calls(DriverCall::kList), SizeIs(listings));
}

TEST(Reload, KeepsTheGroupOfAManagedEnvironmentAndLetsAnotherGo) {
  ReloadedWorld world(Groups({ExecGroup("cpu", StrCat("max: 1, ", kShapeS)),
                              ExecGroup("spare", StrCat("max: 1, ", kShapeS))}));
  Batches(world).Manage("cpu");
  EXPECT_THAT(world.Reload("").message(),
              HasSubstr("group cpu is used by compute environment cpu"));
  EXPECT_EQ(world.Reload(CpuGroupOf(1)), absl::OkStatus());
}

TEST(Reload, ALargerShapeIsLaunchedForTheTaskThatWaited) {
  ReloadedWorld world(CpuGroupOf(1));
  Provide(world, "cpu");
  const Ids tasks = world.Run(world.Define("big", "memory: 9000"));
  world.Advance(absl::Minutes(1));
  EXPECT_EQ(world.cloud.launches(), 0);
  ASSERT_EQ(world.Reload(CpuGroupOf(1, kShapeL)), absl::OkStatus());
  world.Advance(absl::Minutes(2));
  EXPECT_EQ(world.StatusOf(tasks.at(0)), "RUNNING");
}

TEST(Reload, AShorterHistoryIsTrimmedAtOnce) {
  ReloadedWorld world("");
  world.AddHost();
  world.Stop(world.Run(world.Define("web")).at(0));
  world.Restart(absl::Hours(48));
  EXPECT_THAT(world.List("desiredStatus: STOPPED"), SizeIs(1));
  ASSERT_EQ(world.Reload("historyDays: 1"), absl::OkStatus());
  EXPECT_THAT(world.List("desiredStatus: STOPPED"), IsEmpty());
}

}  // namespace
}  // namespace berth
