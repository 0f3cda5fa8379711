// Drivers that fail, hang or lie, machines that do not come or stay, and restarts in between.

#include "scheduler/scaling/driver_controller.h"
#include "tests/engine/world/scaling.h"

namespace berth {
namespace {

std::string Flaky(const std::string& more = "max: 10") {
  return Groups(
      {ExecGroup("pool",
                 absl::StrCat(kShapeS, ", joinTimeoutSeconds: 120, idleSeconds: 60, ", more)),
       ExecGroup("other", absl::StrCat(kShapeS, ", max: 10"))});
}

std::function<absl::Status(const DriverCall&)> Failing(DriverCall::Verb verb) {
  return [verb](const DriverCall& call) {
    return call.verb == verb ? absl::UnavailableError("out of order") : absl::OkStatus();
  };
}

TEST(Machines, TheDriverHearsOfALaunchOnlyOnceItIsDurable) {
  World world(Flaky());
  Provide(world, "pool");
  world.Run(world.Define("web"));
  world.disk_syncs = false;
  world.Advance(absl::Seconds(5));
  EXPECT_THAT(world.state().machines(), SizeIs(1));
  EXPECT_EQ(world.cloud.launches(), 0);
  world.disk_syncs = true;
  world.Restart();
  world.Advance(absl::Minutes(5));
  EXPECT_EQ(world.cloud.launches(), 1);
}

TEST(Machines, ARestartDuringALaunchDoesNotRepeatIt) {
  World world(Flaky());
  Provide(world, "pool");
  world.cloud.call_time = absl::Seconds(10);
  const std::string task = world.Run(world.Define("web"))[0];
  world.Advance(absl::Seconds(1));
  world.Restart();
  world.Advance(absl::Minutes(5));
  EXPECT_EQ(world.StatusOf(task), "RUNNING");
  EXPECT_EQ(world.cloud.launches(), 1);
}

TEST(Machines, ALaunchThatARestartCutOffIsMadeAgainUnderTheSameId) {
  World world(Flaky());
  Provide(world, "pool");
  world.cloud.call_time = absl::Seconds(2);
  world.cloud.admit = Failing(DriverCall::kLaunch);
  const std::string task = world.Run(world.Define("web"))[0];
  world.Advance(absl::Seconds(1));
  world.Restart(absl::Seconds(5));
  world.cloud.admit = nullptr;
  world.Advance(absl::Minutes(3));
  EXPECT_EQ(world.StatusOf(task), "RUNNING");
  const std::vector<DriverCall> launches = world.cloud.Calls(DriverCall::kLaunch);
  ASSERT_THAT(launches, SizeIs(2));
  EXPECT_EQ(launches[0].machines, launches[1].machines);
}

TEST(Machines, OneThatNeverJoinsIsReplacedAtTheMinimumWithBackoffWhileOtherGroupsScale) {
  World world(Flaky("min: 1, max: 1"));
  world.cloud.build = [](const DriverCall& call, HostSpec&) { return call.group != "pool"; };
  Provide(world, "pool");
  Provide(world, "other");
  const std::string stuck = world.Run(world.Define("web"))[0];
  const std::string other = world.Run("web", Strategy({"other"}))[0];
  world.Advance(absl::Seconds(123));
  EXPECT_EQ(world.cloud.size("pool"), 0);
  EXPECT_THAT(world.Explain(stuck).summary(), HasSubstr("never joined within 2m"));
  EXPECT_EQ(world.StatusOf(other), "RUNNING");
  // Tries of 120 s, with pauses of 5, 10, 20, 40, 80, 160 and then 300 s.
  world.Advance(absl::Minutes(28));
  EXPECT_EQ(world.cloud.launches("pool"), 8);
  world.cloud.build = nullptr;
  world.Advance(absl::Minutes(10));
  EXPECT_EQ(world.StatusOf(stuck), "RUNNING");
  EXPECT_THAT(world.state().FindGroup("pool")->record.launch_backoffs(), IsEmpty());
}

TEST(Machines, DaemonsThatNeverComeUpMakeAFailedLaunchAndTheNextAreTriedOneAtATime) {
  World world(Flaky());
  Provide(world, "pool");
  TestService::Daemon(world, "broken", "memory: 4, " + Behaves("FAIL=1"));
  const Ids tasks = world.Run(world.Define("big", "memory: 4000"), "count: 3");
  world.Advance(absl::Seconds(123));
  EXPECT_EQ(world.cloud.size(), 0);
  EXPECT_THAT(world.Explain(tasks[0]).summary(), HasSubstr("daemon broken never came up"));
  world.Advance(absl::Seconds(60));
  EXPECT_EQ(world.cloud.size(), 1);
}

TEST(Machines, ARefusedTypeGivesWayToTheNextCheapest) {
  World world(Groups({ExecGroup("pool", "instanceTypes: [t3.micro, t3.small, m5.large], max: 1")}));
  world.cloud.admit = [](const DriverCall& call) {
    return call.verb == DriverCall::kLaunch && call.type.name == "t3.micro"
               ? absl::UnavailableError("sold out")
               : absl::OkStatus();
  };
  Provide(world, "pool");
  world.Run(world.Define("web"));
  world.Advance(absl::Seconds(1));
  ASSERT_EQ(world.cloud.size(), 1);
  EXPECT_EQ(world.cloud.servers.begin()->second.type, "t3.small");
}

TEST(Machines, ADriverThatCanNeitherLaunchNorTerminateLeavesNoRecordsBehind) {
  World world(Flaky("max: 1"));
  world.cloud.admit = [](const DriverCall& call) {
    return call.verb == DriverCall::kList ? absl::OkStatus()
                                          : absl::UnavailableError("quota exceeded");
  };
  Provide(world, "pool");
  const std::string task = world.Run(world.Define("web"))[0];
  world.Advance(absl::Seconds(3));
  EXPECT_EQ(world.Explain(task).verdict(), "FULL");
  EXPECT_THAT(world.Explain(task).summary(), HasSubstr("the driver failed: quota exceeded"));
  EXPECT_THAT(world.state().machines(), IsEmpty());
}

TEST(Machines, OneThatIsStillListedAfterItsTerminationCountsAgainstTheMaximum) {
  World world(Flaky("max: 1"));
  Provide(world, "pool");
  world.Run(world.Define("job", "memory: 64, " + Behaves("RUN=10")));
  world.Advance(absl::Seconds(90));
  const std::string id = world.cloud.servers.begin()->first;
  world.cloud.distort = [&](std::vector<ListedMachine>& members) { members = {{id}}; };
  world.Advance(absl::Minutes(1));
  const std::string task = world.Run(world.Define("web"))[0];
  world.Advance(absl::Minutes(5));
  EXPECT_EQ(world.cloud.launches(), 1);
  EXPECT_GE(world.cloud.Calls(DriverCall::kTerminate).size(), 5);
  EXPECT_THAT(world.scheduler().scaler().StatusOf(*world.state().FindGroup("pool")).driver_failure,
              HasSubstr("still lists " + id));
  world.cloud.distort = nullptr;
  world.Advance(absl::Seconds(70));
  EXPECT_EQ(world.StatusOf(task), "RUNNING");
}

TEST(Machines, AMachineInTheWrongZoneIsAFailedLaunch) {
  World world(Flaky("max: 10, zones: [b]"));
  world.cloud.build = [](const DriverCall&, HostSpec& spec) { return !(spec.zone = "c").empty(); };
  Provide(world, "pool");
  const std::string task = world.Run(world.Define("web"))[0];
  world.Advance(absl::Seconds(62));
  EXPECT_EQ(world.cloud.size(), 0);
  EXPECT_THAT(world.Explain(task).summary(), HasSubstr("launched in zone b, but its agent says c"));
}

TEST(Machines, AHungDriverHoldsUpNoOtherGroup) {
  World world(Flaky("max: 100"));
  world.cloud.call_times["pool"] = absl::Hours(1);
  Provide(world, "pool");
  Provide(world, "other");
  world.Run(world.Define("big", "memory: 4096"), "count: 100");
  const std::string task = world.Run("big", Strategy({"other"}))[0];
  world.Advance(absl::Seconds(62));
  EXPECT_EQ(world.StatusOf(task), "RUNNING");
  EXPECT_EQ(world.cloud.launches("pool"), DriverController::kMaxCalls);
}

TEST(Machines, OneThatVanishesIsNoticedAndItsWorkAccountedFor) {
  World world(Flaky());
  Provide(world, "pool");
  const Ids tasks = world.Run(world.Define("big", "memory: 4096"), "count: 2");
  world.Advance(absl::Minutes(2));
  world.cloud.Destroy(world.HostOf(tasks[0]).name());
  world.Advance(absl::Minutes(3));
  EXPECT_THAT(world.Describe(tasks[0]).stopped_reason(),
              HasSubstr("the driver no longer lists it"));
  EXPECT_EQ(world.StatusOf(tasks[1]), "RUNNING");
  EXPECT_THAT(world.state().machines(), SizeIs(1));
}

TEST(Machines, AServiceWhoseOnlyMachineVanishesAtTheMaximumGetsAnother) {
  World world(Flaky("max: 1"));
  Provide(world, "pool");
  const TestService web = TestService::Replicas(world, "web", 1);
  world.Advance(absl::Minutes(2));
  world.cloud.Destroy(world.cloud.servers.begin()->first);
  world.Advance(absl::Minutes(5));
  EXPECT_EQ(web.Ready(), 1);
}

TEST(Machines, NoListingEndsAMachineWhoseAgentIsThereNorAFailedOrEmptyOneAnyWithWork) {
  World world(Flaky());
  Provide(world, "pool");
  const Ids tasks = world.Run(world.Define("big", "memory: 4096"), "count: 2");
  world.Advance(absl::Minutes(2));
  world.cloud.distort = [](std::vector<ListedMachine>& members) { members = {{"someone-else"}}; };
  world.Advance(absl::Hours(1));
  world.cloud.distort = [](std::vector<ListedMachine>& members) { members.clear(); };
  for (Host* host : world.cloud.Hosts()) host->Disconnect();
  world.Advance(absl::Hours(1));
  world.cloud.admit = Failing(DriverCall::kList);
  world.Advance(absl::Hours(1));
  for (Host* host : world.cloud.Hosts()) host->Connect();
  EXPECT_EQ(CountWith(world, tasks, "RUNNING"), 2);
  EXPECT_THAT(world.cloud.Calls(DriverCall::kTerminate), IsEmpty());
}

TEST(Machines, OnlyListedMachinesThatHaveJoinedAreAdopted) {
  World world(Flaky());
  const Host& bystander = world.AddHost();
  const DriverCall by_hand{
      .group = "pool", .cluster = "default", .type = world.SpecOf("pool").types[0]};
  world.cloud.Boot(by_hand, "found");
  world.cloud.servers["silent"] = {"pool"};
  world.Advance(absl::Minutes(2));
  Provide(world, "pool");
  const std::string task = world.Run(world.Define("web"))[0];
  EXPECT_EQ(world.HostOf(task).name(), "found");
  world.Stop(task);
  world.Advance(absl::Hours(1));
  const std::vector<DriverCall> ended = world.cloud.Calls(DriverCall::kTerminate);
  ASSERT_THAT(ended, SizeIs(1));
  EXPECT_THAT(ended[0].machines, ElementsAre("found"));
  EXPECT_EQ(world.Describe(bystander).status(), "ACTIVE");
  EXPECT_THAT(world.scheduler().scaler().StatusOf(*world.state().FindGroup("pool")).strays,
              ElementsAre("silent"));
}

TEST(Machines, FailedTerminationsBackOffEvenForAMachineNamedLikeAVerb) {
  World world(Flaky());
  world.cloud.admit = [](const DriverCall& call) {
    return call.verb == DriverCall::kTerminate ? absl::UnavailableError("busy") : absl::OkStatus();
  };
  const DriverCall by_hand{
      .group = "pool", .cluster = "default", .type = world.SpecOf("pool").types[0]};
  world.cloud.Boot(by_hand, "list");
  world.Advance(absl::Minutes(2));
  Provide(world, "pool");
  world.Advance(absl::Minutes(30));
  // The pause doubles from 5 seconds to 5 minutes, however many listings succeed meanwhile.
  const size_t attempts = world.cloud.Calls(DriverCall::kTerminate).size();
  EXPECT_GE(attempts, 5);
  EXPECT_LE(attempts, 13);
}

TEST(Machines, AnAgentWithAnotherMachinesTokenIsRefused) {
  World world(Flaky());
  world.cloud.on_join = [](Host& host) { host.hello.set_join_token("other"); };
  Provide(world, "pool");
  world.Run(world.Define("web"));
  world.Advance(absl::Seconds(90));
  EXPECT_THAT(world.hosts().at(0).heard.at(0).dismissal().message(), HasSubstr("join token"));
  EXPECT_THAT(world.state().instances(), IsEmpty());
}

TEST(Machines, AnAgentThatJoinsAnotherClusterIsRefused) {
  World world(Flaky());
  world.Call<v1::CreateClusterResponse>("clusterName: other");
  world.cloud.on_join = [](Host& host) { host.hello.set_cluster("other"); };
  Provide(world, "pool");
  world.Run(world.Define("web"));
  world.Advance(absl::Seconds(90));
  EXPECT_THAT(world.hosts().at(0).heard.at(0).dismissal().message(), HasSubstr("BERTH_CLUSTER"));
}

TEST(Machines, AnAgentThatLostItsStateTakesOverOnceTheOldLinkHasGone) {
  World world(Flaky());
  Provide(world, "pool");
  const TestService web = TestService::Replicas(world, "web", 1);
  world.Advance(absl::Minutes(2));
  Host& old = *world.cloud.Hosts().at(0);
  old.GoSilent();
  Host& reborn = world.hosts().emplace_back(world, kS, 2);
  reborn.hello.set_host_id(old.name());
  reborn.hello.set_join_token(old.hello.join_token());
  reborn.Connect();
  world.Advance(absl::Seconds(40));
  EXPECT_THAT(reborn.heard.at(0).dismissal().message(), HasSubstr("has another agent"));
  reborn.Connect();
  world.Advance(absl::Hours(1));
  EXPECT_THAT(web.TaskOn(reborn), Not(IsEmpty()));
  EXPECT_EQ(world.cloud.launches(), 1);
  EXPECT_EQ(world.cloud.size(), 1);
}

TEST(Machines, ADaemonForTheGroupsOwnAttributesGatesThem) {
  World world(Flaky("max: 1, attributes: {team: ml}"));
  Provide(world, "pool");
  TestService::Daemon(
      world, "driver", "memory: 4, " + Behaves("START=30"), "",
      "placementConstraints: [{type: memberOf, expression: 'attribute:team == ml'}]");
  const std::string task = world.Run(world.Define("web"))[0];
  world.Advance(absl::Seconds(89));
  EXPECT_EQ(world.StatusOf(task), "PROVISIONING");
  world.Advance(absl::Seconds(2));
  EXPECT_EQ(world.StatusOf(task), "RUNNING");
}

TEST(Machines, AServiceWhoseMachinesAllVanishGetsOthers) {
  World world(Flaky("max: 2"));
  Provide(world, "pool");
  const TestService web = TestService::Replicas(world, "web", 2, "memory: 4096");
  world.Advance(absl::Minutes(2));
  while (!world.cloud.servers.empty()) world.cloud.Destroy(world.cloud.servers.begin()->first);
  world.Advance(absl::Minutes(11));
  EXPECT_THAT(world.cloud.Calls(DriverCall::kTerminate), IsEmpty());
  world.Advance(absl::Minutes(5));
  EXPECT_EQ(web.Ready(), 2);
}

struct AutoScalingGroup : testing::Test {
  AutoScalingGroup() {
    Provide(world, "asg", "status: ENABLED", "managedTerminationProtection: ENABLED");
  }

  World world{
      "subnets: [{id: sn-a, zone: a, cidr: 10.80.0.0/24}], " +
      Groups({"{name: asg, driver: aws, instanceTypes: [m5.xlarge, m5.large], zones: [a, b], "
              "max: 10, idleSeconds: 60}"})};
};

TEST_F(AutoScalingGroup, GrowsBySizeIsProtectedAndShrinksOneMachineAtATime) {
  const Ids tasks = world.Run(world.Define("big", "memory: 7000, cpu: 2048"), "count: 2");
  world.Advance(absl::Seconds(1));
  EXPECT_EQ(world.cloud.own_size.desired, 2);
  world.Restart();
  world.Advance(absl::Seconds(70));
  EXPECT_EQ(CountWith(world, tasks, "RUNNING"), 2);
  for (const auto& [id, server] : world.cloud.servers) EXPECT_TRUE(server.scale_in_protected) << id;
  for (const std::string& task : tasks) world.Stop(task);
  world.Advance(absl::Minutes(2));
  EXPECT_EQ(world.cloud.own_size.desired, 0);
  EXPECT_THAT(world.cloud.Calls(DriverCall::kResize), SizeIs(1));
  EXPECT_THAT(world.state().machines(), IsEmpty());
}

TEST_F(AutoScalingGroup, DoesNotGrowForWorkThatOnlySomeOfItsPicksCouldHold) {
  const std::string large = world.Run(world.Define("large", "memory: 12000"))[0];
  const std::string zonal =
      world.Run(world.Define("zonal", "memory: 64", "networkMode: awsvpc"), InSubnets("sn-a"))[0];
  world.Advance(absl::Minutes(5));
  EXPECT_EQ(world.cloud.size(), 0);
  EXPECT_THAT(world.Explain(large).summary(), HasSubstr("it might pick m5.large"));
  EXPECT_THAT(world.Explain(zonal).summary(), HasSubstr("zone b"));
}

TEST_F(AutoScalingGroup, AShortListingNeverLowersItsSize) {
  world.Run(world.Define("big", "memory: 7000, cpu: 2048"), "count: 2");
  world.Advance(absl::Minutes(2));
  world.cloud.distort = [](std::vector<ListedMachine>& members) { members.clear(); };
  world.Advance(absl::Minutes(10));
  EXPECT_THAT(world.cloud.Calls(DriverCall::kResize), SizeIs(1));
}

TEST_F(AutoScalingGroup, ReportsADriverThatCannotEvenListIt) {
  world.cloud.admit = Failing(DriverCall::kList);
  world.Restart();
  const std::string task = world.Run(world.Define("web"))[0];
  world.Advance(absl::Seconds(6));
  EXPECT_THAT(world.Explain(task).summary(), HasSubstr("the driver failed: out of order"));
}

TEST_F(AutoScalingGroup, ReportsWhyItCannotGrowAndTakesTheRequestBack) {
  world.cloud.launch_failure = "InsufficientInstanceCapacity";
  const std::string task = world.Run(world.Define("web"))[0];
  world.Advance(absl::Seconds(37));
  EXPECT_THAT(world.Explain(task).summary(), HasSubstr("InsufficientInstanceCapacity"));
  EXPECT_EQ(world.cloud.own_size.desired, 0);
  world.cloud.launch_failure.clear();
  world.Advance(absl::Minutes(2));
  EXPECT_EQ(world.StatusOf(task), "RUNNING");
}

TEST_F(AutoScalingGroup, AMachineThatTheGroupIsEndingIsDrainedAndNotTerminatedTwice) {
  const TestService web = TestService::Replicas(world, "web", 1);
  world.Advance(absl::Minutes(3));
  const std::string ending = world.cloud.servers.begin()->first;
  world.cloud.servers[ending].leaving = true;
  world.always = [&] { EXPECT_GE(web.Ready(), 1); };
  world.Advance(absl::Minutes(5));
  EXPECT_NE(world.HostOf(web.Tasks().at(0)).name(), ending);
  world.cloud.Destroy(ending);
  world.Advance(absl::Minutes(5));
  EXPECT_THAT(world.cloud.Calls(DriverCall::kTerminate), IsEmpty());
  EXPECT_THAT(world.state().machines(), SizeIs(1));
  EXPECT_EQ(world.cloud.size(), 1);
}

}  // namespace
}  // namespace berth
