#include "tests/engine/world/scaling.h"

namespace berth {
namespace {

std::string SmallPool(const std::string& more = "") {
  return Groups({ExecGroup("pool", absl::StrCat(kShapeS, ", max: 10, idleSeconds: 60", more))});
}

std::string Lasting(int seconds) {
  return "memory: 4096, " + Behaves(absl::StrCat("RUN=", seconds));
}

TEST(ScaleIn, DrainsAMachineWithOnlyDaemonsInOrderOnceItHasBeenIdle) {
  World world(SmallPool());
  Provide(world, "pool");
  const TestService logs = TestService::Daemon(world, "logs", "memory: 4, " + Behaves("STOP=10"));
  const TestService app =
      TestService::Daemon(world, "app", "memory: 4, " + Behaves("STOP=10"), "after=logs");
  const std::string job = world.Run(world.Define("job", "memory: 64, " + Behaves("RUN=180")))[0];
  world.Advance(absl::Minutes(2));
  const Host& host = world.HostOf(job);
  const std::string logs_task = logs.TaskOn(host);
  const std::string app_task = app.TaskOn(host);
  const absl::Time ends =
      world.state().FindTask(*TaskId::Parse(job))->started_at + absl::Seconds(180);
  world.Advance(absl::Minutes(10));
  EXPECT_EQ(host.StopOrderedAt(app_task), ends + absl::Seconds(60));
  EXPECT_EQ(host.StopOrderedAt(logs_task), ends + absl::Seconds(70));
  EXPECT_EQ(world.cloud.size(), 0);
  EXPECT_THAT(world.state().instances(), IsEmpty());
  EXPECT_THAT(world.state().machines(), IsEmpty());
}

TEST(ScaleIn, WaitsForAMachinesOutputToBeStored) {
  World world(SmallPool());
  Provide(world, "pool");
  const std::string task = world.Run(world.Define("web"))[0];
  world.Advance(absl::Minutes(2));
  Host& host = world.HostOf(task);
  agent::v1::AgentMessage message;
  message.mutable_report()->set_has_unstored_output(true);
  host.Send(message);
  ASSERT_TRUE(world.Try("StopTask", "task: '" + task + "'").ok());
  world.Advance(absl::Minutes(10));
  EXPECT_EQ(world.StatusOf(task), "STOPPED");
  EXPECT_EQ(world.cloud.size(), 1);
  EXPECT_THAT(
      world.Try("DeregisterContainerInstance", "containerInstance: '" + host.id() + "'").ToString(),
      HasSubstr("has output that the log store has yet to take"));

  message.mutable_report()->set_has_unstored_output(false);
  host.Send(message);
  world.Advance(absl::Minutes(2));
  EXPECT_EQ(world.cloud.size(), 0);
}

TEST(ScaleIn, AMachineWhoseDaemonsAreStartingIsNeitherIdleNorReplaced) {
  World world(SmallPool());
  Provide(world, "pool");
  TestService::Daemon(world, "slow", "memory: 4, " + Behaves("START=300"));
  const std::string task = world.Run(world.Define("web"))[0];
  world.Advance(absl::Minutes(5));
  EXPECT_THAT(world.Explain(task).summary(), HasSubstr("waits for daemon slow"));
  world.Advance(absl::Minutes(2));
  EXPECT_EQ(world.StatusOf(task), "RUNNING");
  EXPECT_EQ(world.cloud.launches(), 1);
}

// The daemon and the driver are slow, so that every stage lasts long enough to be hit.
TEST(ScaleIn, WorkThatArrivesAtAnyStageIsNeverKilled) {
  int stayed = 0;
  int went_elsewhere = 0;
  for (int delay = 58; delay <= 68; ++delay) {
    World world(SmallPool());
    Provide(world, "pool");
    TestService::Daemon(world, "logs", "memory: 4, " + Behaves("STOP=3"));
    const std::string first = world.Run(world.Define("web"))[0];
    world.Advance(absl::Minutes(2));
    const Host& host = world.HostOf(first);
    world.cloud.call_time = absl::Seconds(3);
    world.Stop(first);
    world.Advance(absl::Seconds(delay));
    const std::string task = world.Run("web")[0];
    world.Advance(absl::Minutes(20));
    EXPECT_EQ(world.StatusOf(task), "RUNNING") << delay;
    EXPECT_EQ(world.cloud.size(), 1) << delay;
    ++(&world.HostOf(task) == &host ? stayed : went_elsewhere);
  }
  EXPECT_GE(stayed, 4);
  EXPECT_GE(went_elsewhere, 4);
}

TEST(ScaleIn, AMachineThatIsBeingTerminatedCannotBeMadeActive) {
  World world(SmallPool());
  Provide(world, "pool");
  const std::string job = world.Run(world.Define("job", Lasting(60)))[0];
  world.Advance(absl::Seconds(90));
  world.cloud.call_time = absl::Hours(1);
  world.Advance(absl::Minutes(3));
  EXPECT_THAT(world
                  .Try("UpdateContainerInstancesState",
                       "status: ACTIVE, containerInstances: ['" + world.HostOf(job).id() + "']")
                  .ToString(),
              HasSubstr("is being terminated"));
}

TEST(ScaleIn, SpareCapacityIsInProportionToTheWorkAndTheSizeSettles) {
  World world(SmallPool());
  Provide(world, "pool", "status: ENABLED, targetCapacity: 75");
  TestService web = TestService::Replicas(world, "web", 6, "memory: 4096");
  world.Advance(absl::Hours(1));
  EXPECT_EQ(world.cloud.size(), 8);
  EXPECT_EQ(world.cloud.launches(), 8);
  web.Update("desiredCount: 3");
  world.Advance(absl::Hours(1));
  EXPECT_EQ(world.cloud.size(), 4);
  web.Update("desiredCount: 0");
  world.Advance(absl::Minutes(2));
  EXPECT_EQ(world.cloud.size(), 0);
  EXPECT_EQ(world.cloud.launches(), 8);
}

TEST(ScaleIn, KeepsTheMinimumUntilTheProviderIsDetached) {
  World world(SmallPool(", min: 2"));
  Provide(world, "pool");
  world.Advance(absl::Hours(1));
  EXPECT_EQ(world.cloud.size(), 2);
  EXPECT_EQ(world.cloud.launches(), 2);
  world.Call<v1::PutClusterCapacityProvidersResponse>("cluster: default");
  world.Advance(absl::Seconds(1));
  EXPECT_EQ(world.cloud.size(), 0);
}

TEST(ScaleIn, AnIdleMachineThatCannotHelpMakesWayAtTheMaximum) {
  World world(Groups({ExecGroup(
      "pool", "instanceTypes: [t3.micro, g4dn.xlarge], min: 1, max: 1, idleSeconds: 60")}));
  Provide(world, "pool");
  world.Advance(absl::Minutes(5));
  const std::string task = world.Run(world.Define("train", "memory: 512, " + Gpus("1")))[0];
  world.Advance(absl::Minutes(2));
  EXPECT_EQ(world.StatusOf(task), "RUNNING");
  EXPECT_EQ(world.cloud.launches(), 2);
}

TEST(ScaleIn, ACordonKeepsAMachineAndADrainGivesItUp) {
  World world(SmallPool());
  Provide(world, "pool");
  const Ids jobs = world.Run(world.Define("job", Lasting(120)), "count: 2");
  world.Advance(absl::Seconds(90));
  const Host& kept = world.HostOf(jobs[0]);
  world.Call<v1::CordonContainerInstancesResponse>("containerInstances: ['" + kept.id() + "']");
  SetState(world, world.HostOf(jobs[1]), "DRAINING");
  world.Advance(absl::Hours(1));
  EXPECT_THAT(world.cloud.Hosts(), ElementsAre(&kept));
}

struct Scattered : testing::Test {
  // Four machines, each left with one replica.
  TestService Scatter() {
    Provide(world, "pool");
    fillers = world.Run(world.Define("filler", "memory: 3072"), "count: 4");
    world.Advance(absl::Seconds(70));
    TestService web = TestService::Replicas(world, "web", 4, "memory: 1024");
    world.always = [web] { EXPECT_GE(web.Ready(), 4); };
    return web;
  }

  World world{SmallPool(", consolidate: true")};
  Ids fillers;
};

TEST_F(Scattered, ConsolidationEndsOnOneMachineAndStartsBeforeItStops) {
  const TestService web = Scatter();
  for (const std::string& filler : fillers) world.Stop(filler);
  world.Advance(absl::Hours(1));
  EXPECT_EQ(world.cloud.size(), 1);
  EXPECT_EQ(world.cloud.launches(), 4);
  EXPECT_THAT(web.Tasks(), SizeIs(4));
}

TEST_F(Scattered, ConsolidationLeavesMachinesWithOtherWorkAlone) {
  const TestService web = Scatter();
  world.Stop(fillers[0]);
  world.Stop(fillers[1]);
  const Host& busy = world.HostOf(fillers[2]);
  const std::string beside = web.TaskOn(busy);
  world.Advance(absl::Hours(1));
  EXPECT_EQ(world.cloud.size(), 3);
  EXPECT_EQ(CountWith(world, {fillers[2], fillers[3], beside}, "RUNNING"), 3);
}

TEST(ScaleIn, AnInterruptionAsksForAReplacementAtOnceAndForcesTheDrain) {
  World world(SmallPool());
  Provide(world, "pool");
  const std::string job = world.Run(world.Define("job"))[0];
  const TestService web = TestService::Replicas(world, "web", 1);
  world.Advance(absl::Minutes(3));
  Host& host = world.HostOf(job);
  agent::v1::AgentMessage notice;
  notice.mutable_report()->set_interruption_seconds(180);
  host.Send(notice);
  world.always = [&] { EXPECT_GE(web.Ready(), 1); };
  world.Advance(absl::Seconds(1));
  EXPECT_EQ(world.cloud.launches(), 2);
  world.Advance(absl::Seconds(179));
  EXPECT_EQ(world.StatusOf(job), "STOPPED");
  EXPECT_FALSE(world.cloud.servers.contains(host.name()));
  EXPECT_EQ(world.cloud.launches(), 2);
}

}  // namespace
}  // namespace berth
