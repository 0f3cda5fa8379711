#include <set>

#include "tests/engine/world/scaling.h"

namespace berth {
namespace {

using absl::Minutes;
using absl::Seconds;
using ::testing::AllOf;

const char* const kTwoSubnets =
    "subnets: [{id: sn-a, zone: a, cidr: 10.80.0.0/24}, {id: sn-b, zone: b, cidr: 10.81.0.0/24}], ";

std::string OneGroup(const std::string& fields) { return Groups({ExecGroup("pool", fields)}); }

std::string PoolOf(const char* shape, const std::string& more = "max: 10") {
  return OneGroup(absl::StrCat(shape, ", ", more));
}

std::multiset<std::string> TypesLaunched(const World& world) {
  std::multiset<std::string> types;
  for (const DriverCall& call : world.cloud.Calls(DriverCall::kLaunch))
    types.insert(call.type.name);
  return types;
}

TEST(ScaleOut, OneTaskFromZeroMeansOneLaunchWithinASecond) {
  World world(PoolOf(kShapeG1));
  world.cloud.boot_time = Minutes(5);
  Provide(world, "pool");
  const std::string task = world.Run(world.Define("train", "memory: 512, " + Gpus("1")))[0];
  EXPECT_EQ(world.Explain(task).verdict(), "CAPACITY_COMING");
  world.Advance(Seconds(1));
  ASSERT_EQ(world.cloud.launches(), 1);
  world.Advance(Minutes(2));
  EXPECT_THAT(world.Explain(task).summary(), AllOf(HasSubstr(world.cloud.servers.begin()->first),
                                                   HasSubstr("was launched 2m ago")));
  world.Advance(Minutes(30));
  EXPECT_EQ(world.StatusOf(task), "RUNNING");
  EXPECT_EQ(world.Describe(task).capacity_provider_name(), "pool");
  EXPECT_EQ(world.cloud.launches(), 1);
}

TEST(ScaleOut, CountsTheRoomOnMachinesThatAreComing) {
  World world(PoolOf(kShapeS));
  Provide(world, "pool");
  const std::string web = world.Define("web", "memory: 1024");
  for (int task = 1; task <= 5; ++task) {
    world.Run(web);
    world.Advance(Seconds(5));
    EXPECT_EQ(world.cloud.launches(), task <= 4 ? 1 : 2);
  }
}

TEST(ScaleOut, LeavesRoomForDaemonsAndLaunchesNothingThatTheyWouldCrowd) {
  World world(PoolOf(kShapeL));
  Provide(world, "pool");
  TestService::Daemon(world, "logs", "memory: 64, cpu: 1024");
  TestService metrics = TestService::Daemon(world, "metrics", "memory: 64, cpu: 512");
  TestService::Daemon(
      world, "elsewhere", "memory: 64, cpu: 4096", "",
      "placementConstraints: [{type: memberOf, expression: 'attribute:rack exists'}]");
  const std::string task = world.Run(world.Define("big", "memory: 64, cpu: 15360"))[0];
  world.Advance(Minutes(30));
  EXPECT_EQ(world.cloud.launches(), 0);
  const v1::Explanation why = world.Explain(task);
  EXPECT_EQ(why.verdict(), "NEVER_FITS");
  EXPECT_EQ(why.groups(0).shortfalls(0).needed(), 15360);
  EXPECT_EQ(why.groups(0).shortfalls(0).free(), 14848);
  EXPECT_THAT(why.summary(), HasSubstr("14,848 of 16,384 free once its daemons run"));

  metrics.Deploy("memory: 64");
  world.Advance(Minutes(2));
  EXPECT_EQ(world.StatusOf(task), "RUNNING");
}

TEST(ScaleOut, LaunchesNothingWhereADaemonCouldNeverOpenTheGate) {
  World world(PoolOf(kShapeS));
  Provide(world, "pool");
  TestService::Daemon(world, "huge", "memory: 8192");
  const std::string task = world.Run(world.Define("web"))[0];
  world.Advance(Minutes(1));
  EXPECT_EQ(world.cloud.launches(), 0);
  EXPECT_THAT(world.Explain(task).summary(), HasSubstr("daemon huge"));
}

TEST(ScaleOut, NamesEveryReasonWhyATaskCanNeverFitTheGroupAlsoWhenItTimesOut) {
  World world(kTwoSubnets + OneGroup("instanceType: m5.large, zones: [b], max: 10"));
  Provide(world, "pool");
  const std::string train =
      world.Define("train", "memory: 512, " + Gpus("1"), "networkMode: awsvpc");
  const std::string task =
      world.Run(train, InSubnets("sn-a") + ", " + BerthTags("wait-seconds=1800"))[0];
  const auto complete =
      AllOf(HasSubstr("GPU (needs 1; this type has none)"),
            HasSubstr("sn-a is in zone a; the group launches only in b"),
            HasSubstr("m5.large, 0 of 10 running"), HasSubstr("g4dn.xlarge fits"));
  EXPECT_EQ(world.Explain(task).verdict(), "NEVER_FITS");
  EXPECT_THAT(world.Explain(task).summary(), complete);
  world.Advance(Minutes(30));
  EXPECT_EQ(world.cloud.launches(), 0);
  EXPECT_THAT(world.Describe(task).stopped_reason(), AllOf(complete, HasSubstr("ATTRIBUTE")));
}

TEST(ScaleOut, LaunchesInTheZoneOfTheSubnetAndOtherwiseEvensZonesOut) {
  World world(kTwoSubnets + PoolOf(kShapeS, "zones: [a, b], max: 10"));
  Provide(world, "pool");
  world.Run(world.Define("db", "memory: 4096", "networkMode: awsvpc"),
            "count: 2, " + InSubnets("sn-b"));
  world.Advance(Seconds(1));
  world.Run(world.Define("web", "memory: 4096"), "count: 4");
  world.Advance(Seconds(1));
  std::vector<std::string> zones;
  for (const DriverCall& call : world.cloud.Calls(DriverCall::kLaunch)) zones.push_back(call.zone);
  EXPECT_THAT(zones, UnorderedElementsAre("b", "b", "a", "a", "a", "b"));
}

TEST(ScaleOut, CountsEnisPortsAndDistinctInstances) {
  const auto launches = [](const std::string& container, const std::string& task,
                           const std::string& run) {
    World world(PoolOf(kShapeS));
    Provide(world, "pool");
    const Ids tasks =
        world.Run(world.Define("tiny", "memory: 8" + container, task), "count: 5" + run);
    world.Advance(Minutes(2));
    EXPECT_EQ(CountWith(world, tasks, "RUNNING"), 5);
    return world.cloud.launches();
  };
  EXPECT_EQ(launches("", "", ""), 1);
  EXPECT_EQ(launches("", "networkMode: awsvpc", ", " + InSubnets("any")), 3);
  EXPECT_EQ(launches(std::string(", ") + kPort80, "", ""), 5);
  EXPECT_EQ(launches("", "", ", placementConstraints: [{type: distinctInstance}]"), 5);
}

TEST(ScaleOut, LaunchesNoMachineForTasksThatTheSubnetHasNoAddressFor) {
  World world("subnets: [{id: small, cidr: 10.80.0.0/29}], " + PoolOf(kShapeS));
  Provide(world, "pool");
  const Ids tasks = world.Run(world.Define("db", "memory: 4096", "networkMode: awsvpc"),
                              "count: 6, " + InSubnets("small"));
  world.Advance(Minutes(2));
  EXPECT_EQ(world.cloud.launches(), 3);
  EXPECT_EQ(world.Explain(tasks[5]).verdict(), "FULL");
  EXPECT_THAT(world.Explain(tasks[5]).summary(), HasSubstr("addresses of small are taken"));
}

TEST(ScaleOut, TakesTheCheapestMixAndEachMachineGetsTheWorkThatItWasLaunchedFor) {
  World world(OneGroup("instanceTypes: [m5.large, m5.4xlarge, g4dn.xlarge, p3.8xlarge], max: 20"));
  Provide(world, "pool");
  // The GPU machine comes first, and the tasks that need no GPU are older.
  world.cloud.build = [&](const DriverCall& call, HostSpec&) {
    world.cloud.boot_time = call.type.gpus() > 0 ? Minutes(1) : Minutes(2);
    return true;
  };
  const Ids web = world.Run(world.Define("web", "memory: 2048, cpu: 2048"), "count: 9");
  const Ids train = world.Run(world.Define("train", "memory: 8192, cpu: 4096, " + Gpus("1")));
  world.Advance(Minutes(4));
  EXPECT_THAT(TypesLaunched(world), ElementsAre("g4dn.xlarge", "m5.4xlarge", "m5.large"));
  EXPECT_EQ(CountWith(world, web, "RUNNING") + CountWith(world, train, "RUNNING"), 10);
}

TEST(ScaleOut, PrefersOneLargerMachineToTwoThatCostMoreTogether) {
  World world(
      "instanceTypes: [{name: two, cpu: 2048, memory: 4096, price: 1}, "
      "{name: three, cpu: 3072, memory: 4096, price: 1.6}], " +
      OneGroup("instanceTypes: [two, three], max: 10"));
  Provide(world, "pool");
  world.Run(world.Define("web", "memory: 64, cpu: 1024"), "count: 3");
  world.Advance(Seconds(1));
  EXPECT_THAT(TypesLaunched(world), ElementsAre("three"));
}

TEST(ScaleOut, LaunchesATypeWithTheAttributesThatTheTaskAsksFor) {
  World world(OneGroup("instanceTypes: [t3.micro, m5.large], attributes: {team: ml}, max: 5"));
  Provide(world, "pool");
  const auto run = [&](const std::string& expression) {
    return world.Run(
        world.Define("web", "memory: 64"),
        "placementConstraints: [{type: memberOf, expression: '" + expression + "'}]")[0];
  };
  const std::string matching = run("attribute:team == ml and attribute:ecs.instance-type =~ m5.*");
  const std::string other = run("attribute:team == web");
  world.Advance(Minutes(2));
  EXPECT_THAT(TypesLaunched(world), ElementsAre("m5.large"));
  EXPECT_EQ(world.StatusOf(matching), "RUNNING");
  EXPECT_EQ(world.Explain(other).verdict(), "NEVER_FITS");
}

TEST(ScaleOut, KeepsWhatAMachineReallyRegisteredAndLaunchesNoSecondUselessOne) {
  World world(PoolOf(kShapeS, "max: 10, idleSeconds: 60"));
  world.cloud.build = [](const DriverCall&, HostSpec& spec) {
    return (spec.memory_mib = 3800) > 0;
  };
  Provide(world, "pool");
  const std::string task = world.Run(world.Define("big", "memory: 4000"))[0];
  world.Advance(Minutes(10));
  world.Restart();
  world.Advance(Minutes(10));
  EXPECT_EQ(world.cloud.launches(), 1);
  EXPECT_EQ(world.cloud.size(), 0);
  EXPECT_THAT(world.Explain(task).summary(),
              AllOf(HasSubstr("only 3,800"), HasSubstr("berth group reset pool")));
}

TEST(ScaleOut, GrowsAGpuGroupFromZeroAfterARestart) {
  World world(PoolOf(kShapeG1));
  Provide(world, "pool");
  world.Restart();
  const Ids tasks = world.Run(world.Define("job", "memory: 512, " + Gpus("1")), "count: 2");
  world.Advance(Minutes(2));
  EXPECT_EQ(world.cloud.launches(), 2);
  EXPECT_EQ(CountWith(world, tasks, "RUNNING"), 2);
}

TEST(ScaleOut, StopsAtTheMaximumAndGivesItToTheWorkThatGoesFirst) {
  World world(PoolOf(kShapeS, "max: 2"));
  Provide(world, "pool");
  const std::string oldest = world.Run(world.Define("a", "memory: 3000"))[0];
  const std::string largest = world.Run(world.Define("b", "memory: 4000"))[0];
  const std::string urgent = world.Run(world.Define("c", "memory: 2500"), "wait: {priority: 5}")[0];
  world.Advance(Seconds(1));
  EXPECT_EQ(world.Explain(oldest).verdict(), "CAPACITY_COMING");
  EXPECT_EQ(world.Explain(largest).verdict(), "FULL");
  world.Advance(Minutes(2));
  EXPECT_EQ(CountWith(world, {oldest, urgent}, "RUNNING"), 2);
  EXPECT_THAT(world.Explain(largest).summary(), HasSubstr("at its maximum of 2 machines"));
  const PoolStatus status =
      world.scheduler().scaler().StatusOf(*world.state().FindProvider("pool"));
  EXPECT_EQ(status.reservation(), 150);
  EXPECT_EQ(status.target, 2);
}

TEST(ScaleOut, RoomThatWasReservedAtTheMaximumSurvivesARestart) {
  World world(PoolOf(kShapeS, "max: 2"));
  Provide(world, "pool");
  world.Run(world.Define("most", "memory: 3500"));
  const std::string in_the_way = world.Run(world.Define("some", "memory: 2000"))[0];
  world.Advance(Minutes(2));
  world.Run(world.Define("large", "memory: 4096"));
  world.Advance(Seconds(10));
  const std::string behind = world.Run("some")[0];
  world.Advance(Seconds(10));
  ASSERT_EQ(world.StatusOf(behind), "PROVISIONING");

  Host& reserved = world.HostOf(in_the_way);
  world.Restart(Seconds(1), /*hosts_return=*/false);
  world.hosts()[&reserved == &world.hosts()[0] ? 1 : 0].Connect();
  world.Advance(Seconds(2));
  reserved.Connect();
  world.Advance(Minutes(1));
  EXPECT_EQ(world.StatusOf(behind), "PROVISIONING");
}

TEST(ScaleOut, KeepsToTheStepSizesUntilMachinesHaveWarmedUp) {
  World world(PoolOf(kShapeS));
  world.cloud.boot_time = Minutes(5);
  Provide(world, "pool",
          "status: ENABLED, minimumScalingStepSize: 2, maximumScalingStepSize: 2, "
          "instanceWarmupPeriod: 60");
  const Ids tasks = world.Run(world.Define("big", "memory: 4096"), "count: 3");
  world.Advance(Seconds(59));
  EXPECT_EQ(world.cloud.launches(), 2);
  EXPECT_THAT(world.Explain(tasks[2]).summary(), HasSubstr("maximumScalingStepSize"));
  world.Advance(Seconds(2));
  EXPECT_EQ(world.cloud.launches(), 4);
}

TEST(ScaleOut, WorkThatNamesNoProviderLaunchesNothingAndSaysSo) {
  World world(PoolOf(kShapeS));
  Provide(world, "pool");
  const std::string task = world.Run(world.Define("web"), "launchType: EC2, wait: {}")[0];
  world.Advance(Minutes(1));
  EXPECT_EQ(world.cloud.launches(), 0);
  EXPECT_THAT(world.Explain(task).summary(), HasSubstr("names no capacity provider"));
}

TEST(ScaleOut, AProvidersTasksStayOffOtherInstances) {
  World world(PoolOf(kShapeS));
  world.AddHost();
  Provide(world, "pool", "status: DISABLED");
  const std::string task = world.Run(world.Define("web"))[0];
  world.Advance(Minutes(1));
  EXPECT_EQ(world.StatusOf(task), "PROVISIONING");
  EXPECT_THAT(world.Explain(task).summary(), HasSubstr("managed scaling is off"));
}

// However the machines arrive, and across a restart, the first plan is all that is ever launched.
TEST(ScaleOut, AMixedCrowdGetsExactlyTheMachinesOfItsFirstPlan) {
  for (uint64_t seed = 1; seed <= 3; ++seed) {
    World world(PoolOf(kShapeL, "max: 1000"), seed);
    Random random(seed);
    world.cloud.build = [&](const DriverCall&, HostSpec&) {
      world.cloud.boot_time = Seconds(30 + random() % 60);
      return true;
    };
    Provide(world, "pool");
    TestService::Daemon(world, "logs", "memory: 512, cpu: 256");
    double cpu = 0;
    for (int shape = 0; shape < 15; ++shape) {
      const uint64_t units = 256 * (1 + random() % 16);
      world.Run(world.Define("work",
                             absl::StrCat("cpu: ", units, ", memory: ", 512 * (1 + random() % 20))),
                "count: 20");
      cpu += 20.0 * static_cast<double>(units);
    }
    world.Advance(Seconds(1));
    const int planned = world.cloud.launches();
    EXPECT_LE(planned, 1.1 * cpu / (16384 - 256) + 1);
    world.Advance(Seconds(50));
    world.Restart();
    world.Advance(Minutes(2));
    EXPECT_EQ(world.state().FindCluster("default")->totals.provisioning_tasks, 0);
    EXPECT_EQ(world.cloud.launches(), planned);
  }
}

}  // namespace
}  // namespace berth
