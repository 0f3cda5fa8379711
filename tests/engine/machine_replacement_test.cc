// Managed scaling replaces machines that are set aside or interrupted.

#include "tests/engine/world/batch.h"
#include "tests/engine/world/scaling.h"

namespace berth {
namespace {

std::string GroupOfAtMost(int max, int idle_seconds) {
  return Groups(
      {ExecGroup("pool", absl::StrCat(kShapeS, ", max: ", max, ", idleSeconds: ", idle_seconds))});
}

void FailEveryStart(Host& host) { host.environment["FAIL"] = "1"; }

bool IsInCloud(World& world, const Host& host) { return world.cloud.servers.contains(host.name()); }

TEST(MachineReplacement, ABrokenMachineIsReplacedAndEndedOnceItsJobHasFinished) {
  World world(GroupOfAtMost(3, 3600));
  Batches batch(world);
  batch.Manage("pool");
  const std::string old = batch.Submit("", "jobQueue: pool");
  world.Advance(absl::Minutes(2));
  Host& broken = batch.HostOf(old);
  FailEveryStart(broken);
  const std::string array = batch.Submit(Behaves("RUN=60"), "jobQueue: pool, " + ArrayOf(20));
  world.Advance(absl::Minutes(20));
  EXPECT_EQ(batch.StatusOf(array), "SUCCEEDED");
  EXPECT_EQ(world.Describe(broken).status(), "DRAINING");
  EXPECT_EQ(batch.StatusOf(old), "RUNNING");
  batch.Exit(old, 0);
  world.Advance(absl::Seconds(10));
  EXPECT_FALSE(IsInCloud(world, broken));
  EXPECT_EQ(world.cloud.launches(), 3);
}

TEST(MachineReplacement, AJobWhoseFirstMachineIsBrokenGetsASecond) {
  World world(GroupOfAtMost(10, 300));
  Batches batch(world);
  batch.Manage("pool");
  world.cloud.on_join = [&](Host& host) {
    if (world.cloud.launches() == 1) FailEveryStart(host);
  };
  const std::string job = batch.Submit(Behaves("RUN=5"), "jobQueue: pool");
  world.Advance(absl::Minutes(4));
  EXPECT_EQ(batch.StatusOf(job), "SUCCEEDED");
  EXPECT_EQ(world.cloud.launches(), 2);
}

TEST(MachineReplacement, AReplicaThatFitsOnlyOnABrokenMachineGetsAnother) {
  World world(GroupOfAtMost(3, 300));
  Provide(world, "pool");
  TestService web = TestService::Replicas(world, "web", 1, "memory: 3000");
  world.Advance(absl::Minutes(2));
  world.cloud.on_join = [&](Host& host) {
    if (world.cloud.launches() == 2) FailEveryStart(host);
  };
  web.Update("desiredCount: 2");
  world.Advance(absl::Minutes(15));
  EXPECT_EQ(web.Ready(), 2);
  EXPECT_EQ(world.cloud.launches(), 3);
}

TEST(MachineReplacement, AMachineThatBreaksUnderTheOnlyReplicaIsSetAsideAndReplaced) {
  World world(GroupOfAtMost(3, 3600));
  Provide(world, "pool");
  TestService web = TestService::Replicas(world, "web", 1);
  world.Advance(absl::Minutes(2));
  Host& broken = world.HostOf(web.Tasks().at(0));
  FailEveryStart(broken);
  bool was_set_aside = false;
  world.always = [&] { was_set_aside |= !world.state().FindCluster("default")->impaired.empty(); };
  web.Update("desiredCount: 2");
  world.Advance(absl::Minutes(15));
  EXPECT_TRUE(was_set_aside);
  EXPECT_FALSE(IsInCloud(world, broken));
  EXPECT_EQ(web.Ready(), 2);
  EXPECT_EQ(world.cloud.launches(), 2);
}

TEST(MachineReplacement, AReplicaThatStartsNowhereCausesOnlyOneMoreLaunch) {
  World world(GroupOfAtMost(10, 3600));
  Provide(world, "pool");
  TestService::Replicas(world, "web", 1, "memory: 64, " + Behaves("FAIL=1"));
  world.Advance(absl::Minutes(50));
  EXPECT_EQ(world.cloud.launches(), 2);
}

TEST(MachineReplacement, AReplicaLeavesABrokenMachineForTheNextProviderOfAnOrderedStrategy) {
  const std::string one = absl::StrCat(kShapeS, ", max: 1, min: 1");
  World world(Groups({ExecGroup("first", one), ExecGroup("second", one)}));
  Provide(world, "first");
  Provide(world, "second");
  world.Advance(absl::Minutes(2));
  for (Host& host : world.hosts()) {
    if (world.Describe(host).capacity_provider_name() == "first") FailEveryStart(host);
  }
  const TestService web = TestService::Replicas(
      world, "web", 1, "memory: 64",
      "tags: [{key: 'berth:strategy', value: ordered}], capacityProviderStrategy: "
      "[{capacityProvider: first, weight: 1}, {capacityProvider: second, weight: 1}]");
  world.Advance(absl::Minutes(2));
  EXPECT_EQ(web.Ready(), 1);
}

TEST(MachineReplacement, AJobThatStartsNowhereCausesOnlyOneMoreLaunch) {
  World world(GroupOfAtMost(10, 10));
  Batches batch(world);
  batch.Manage("pool");
  const std::string job = batch.Submit(Behaves("FAIL=1"), "jobQueue: pool");
  world.Advance(absl::Hours(1));
  EXPECT_EQ(batch.StatusOf(job), "FAILED");
  EXPECT_EQ(world.cloud.launches(), 2);
}

TEST(MachineReplacement, AMachineWhoseEngineHangsIsEndedThoughItsTasksCannotStop) {
  World world(GroupOfAtMost(2, 3600));
  Provide(world, "pool");
  const TestService web =
      TestService::Replicas(world, "web", 1, "memory: 64, " + Behaves("STOP=never"));
  world.Advance(absl::Minutes(2));
  Host& hung = world.HostOf(web.Tasks().at(0));
  hung.SetEngineProblem("Docker has not answered for 8s");
  world.Advance(absl::Minutes(5));
  EXPECT_FALSE(IsInCloud(world, hung));
  EXPECT_EQ(web.Ready(), 1);
  EXPECT_EQ(world.cloud.launches(), 2);
}

TEST(MachineReplacement, AGroupOfBrokenMachinesBacksOffUntilANewOneStartsATask) {
  World world(GroupOfAtMost(5, 10));
  world.cloud.boot_time = absl::Seconds(5);
  world.AddHost();
  Batches batch(world);
  Provide(world, "pool");
  world.cloud.on_join = FailEveryStart;
  const std::string array = batch.Submit(Behaves("RUN=20"), ArrayOf(600));
  world.Advance(absl::Minutes(15));
  const int early = world.cloud.launches();
  world.Advance(absl::Minutes(30));
  EXPECT_LE(early, 15);
  EXPECT_LE(world.cloud.launches() - early, 6);
  EXPECT_EQ(batch.Count(array, "FAILED"), 0);

  world.cloud.on_join = nullptr;
  world.Advance(absl::Minutes(7));
  EXPECT_EQ(world.cloud.size(), 5);
  EXPECT_THAT(world.state().FindGroup("pool")->record.launch_backoffs(), IsEmpty());
}

TEST(MachineReplacement, ANoticeLongerThanTheIdleTimeCausesOneLaunch) {
  World world(GroupOfAtMost(5, 5));
  world.cloud.boot_time = absl::Seconds(2);
  Batches batch(world);
  batch.Manage("pool");
  const std::string job = batch.Submit("", "jobQueue: pool, " + Tries(2));
  world.Advance(absl::Seconds(30));
  Host& leaving = batch.HostOf(job);
  agent::v1::AgentMessage notice;
  notice.mutable_report()->set_interruption_seconds(120);
  leaving.Send(notice);
  world.Advance(absl::Minutes(5));
  EXPECT_NE(&batch.HostOf(job), &leaving);
  EXPECT_EQ(world.cloud.launches(), 2);
  batch.Exit(job, 0);
  world.Advance(absl::Minutes(1));
  EXPECT_EQ(world.cloud.size(), 0);
}

}  // namespace
}  // namespace berth
