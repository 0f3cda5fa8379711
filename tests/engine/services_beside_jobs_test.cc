// A service gets its room ahead of waiting jobs, and keeps none out while it cannot run.

#include <string>

#include "absl/strings/str_cat.h"
#include "tests/engine/world/batch.h"
#include "tests/engine/world/services.h"

namespace berth {
namespace {

std::string OfCpu(int cpu) { return absl::StrCat("memory: 64, cpu: ", cpu); }

// Submits far more jobs of 1 vCPU than the host holds. Without `seconds`, they never end.
std::string Flood(Batches& batch, int seconds = 0, const std::string& queue = "main") {
  return batch.Submit(seconds > 0 ? Behaves(absl::StrCat("RUN=", seconds)) : "",
                      "arrayProperties: {size: 2000}, jobQueue: " + queue);
}

std::string Limits(int minimum, int maximum) {
  return absl::StrCat("deploymentConfiguration: {minimumHealthyPercent: ", minimum,
                      ", maximumPercent: ", maximum, "}");
}

TEST(ServiceBesideJobs, TakesTheFreeRoomThatIsReservedForAJob) {
  World world;
  Batches batch(world);
  world.AddHost({.cpu = 4096});
  TestService web = TestService::Replicas(world, "web", 1, OfCpu(16));
  world.Advance(absl::Minutes(2));
  const std::string array = Flood(batch);
  world.Stop(web.Tasks().at(0));
  EXPECT_EQ(web.Ready(), 1);

  web.Deploy(OfCpu(32));
  world.Advance(absl::Minutes(2));
  EXPECT_EQ(web.Rollout(), "COMPLETED");
  EXPECT_EQ(batch.Count(array, "RUNNING"), 3);
}

TEST(ServiceBesideJobs, GetsBackTheRoomOfATaskThatEndsOnAFullHost) {
  for (const int maximum : {100, 200}) {
    World world;
    Batches batch(world);
    world.AddHost({.cpu = 4096});
    const TestService web = TestService::Replicas(world, "web", 1, OfCpu(1024), Limits(0, maximum));
    world.Advance(absl::Minutes(2));
    const std::string array = Flood(batch);
    world.Stop(web.Tasks().at(0));
    EXPECT_EQ(web.Ready(), 1) << maximum;
    EXPECT_EQ(batch.Count(array, "RUNNING"), 3) << maximum;
  }
}

TEST(ServiceBesideJobs, DeploysInTheRoomThatItGivesUpOnAFullHost) {
  for (const int maximum : {100, 200}) {
    World world;
    Batches batch(world);
    world.AddHost({.cpu = 4096});
    TestService web = TestService::Replicas(world, "web", 2, OfCpu(1024), Limits(50, maximum));
    world.Advance(absl::Minutes(2));
    const std::string array = Flood(batch);
    web.Deploy(OfCpu(1024));
    world.Advance(absl::Minutes(5));
    EXPECT_EQ(web.Rollout(), "COMPLETED") << maximum;
    EXPECT_EQ(batch.Count(array, "RUNNING"), 2) << maximum;
  }
}

TEST(ServiceBesideJobs, CollectsTheRoomOfSeveralJobsAsTheyEnd) {
  World world;
  Batches batch(world);
  world.AddHost({.cpu = 4096});
  const std::string array = Flood(batch);
  const TestService web = TestService::Replicas(world, "web", 1, OfCpu(2048));
  batch.Exit(array + ":0", 0);
  EXPECT_EQ(batch.Count(array, "RUNNING"), 3);
  EXPECT_THAT(world.Explain(array + ":4").summary(),
              HasSubstr("which is ahead because it belongs to a service). Wait for that task to "
                        "start, or add an instance"));
  batch.Exit(array + ":1", 0);
  EXPECT_EQ(web.Ready(), 1);
}

TEST(ServiceBesideJobs, GoesBeforeWaitingTasksToo) {
  World world;
  world.AddHost({.cpu = 2048});
  const TestService web = TestService::Replicas(world, "web", 1, OfCpu(1024));
  world.Run(world.Define("task", OfCpu(1024)), "count: 5, wait: {priority: 10}");
  world.Stop(web.Tasks().at(0));
  EXPECT_EQ(web.Ready(), 1);
}

TEST(ServiceBesideJobs, ADaemonGetsItsRoomBackOnAFullHost) {
  World world;
  Batches batch(world);
  const Host& host = world.AddHost({.cpu = 4096});
  TestService logs = TestService::Daemon(world, "logs", OfCpu(1024));
  world.Advance(absl::Minutes(2));
  const std::string array = Flood(batch);
  world.Stop(logs.TaskOn(host));
  EXPECT_EQ(logs.Ready(), 1);
  logs.Deploy(OfCpu(1024));
  world.Advance(absl::Minutes(2));
  EXPECT_EQ(logs.Rollout(), "COMPLETED");
  EXPECT_EQ(batch.Count(array, "RUNNING"), 3);
}

TEST(ServiceBesideJobs, KeepsNoJobOutWhereOtherServicesLeaveItNoRoom) {
  World world;
  Batches batch(world);
  world.AddHost({.cpu = 4096});
  TestService other = TestService::Replicas(world, "other", 1, OfCpu(2048));
  const TestService large = TestService::Replicas(world, "large", 1, OfCpu(3072));
  TestService::Replicas(world, "huge", 1, OfCpu(8192));
  const std::string array = Flood(batch, 60);
  world.Advance(absl::Seconds(150));
  EXPECT_EQ(batch.Count(array, "SUCCEEDED"), 4);
  EXPECT_EQ(batch.Count(array, "RUNNING"), 2);

  other.Update("desiredCount: 0");
  world.Advance(absl::Minutes(1));
  EXPECT_EQ(large.Ready(), 1);
}

TEST(ServiceBesideJobs, KeepsNoJobOutWhileItWaitsForATaskThatMayNeverEnd) {
  World world;
  Batches batch(world);
  batch.AddQueue("plain", "priority: 0");
  world.AddHost({.cpu = 4096});
  const std::string endless = world.Run(world.Define("endless", OfCpu(2048))).at(0);
  const TestService large = TestService::Replicas(world, "large", 1, OfCpu(3072));
  EXPECT_EQ(world.Refused(world.Define("small", OfCpu(1024))).reason(), "RESOURCE:CPU");
  const std::string array = Flood(batch, 60, "plain");
  world.Advance(absl::Seconds(150));
  EXPECT_EQ(batch.Count(array, "SUCCEEDED"), 4);
  EXPECT_EQ(batch.Count(array, "RUNNING"), 2);

  world.Stop(endless);
  EXPECT_EQ(batch.Count(array, "RUNNING"), 2);
  world.Advance(absl::Minutes(1));
  EXPECT_EQ(large.Ready(), 1);
}

TEST(ServiceBesideJobs, LetsJobsRunWhileItKeepsCrashing) {
  World world;
  Batches batch(world);
  world.AddHost({.cpu = 4096});
  TestService::Replicas(world, "crash", 1, OfCpu(4096) + ", " + Behaves("RUN=1"));
  const std::string array = Flood(batch, 60);
  world.Advance(absl::Seconds(630));
  EXPECT_EQ(batch.Count(array, "SUCCEEDED"), 40);
}

TEST(ServiceBesideJobs, LetsJobsRunWhileItKeepsCrashingWithMoreReplicasThanFit) {
  World world;
  Batches batch(world);
  world.AddHost({.cpu = 4096});
  const TestService crash =
      TestService::Replicas(world, "crash", 20, OfCpu(4096) + ", " + Behaves("RUN=10"));
  const std::string array = Flood(batch, 2);
  world.Advance(absl::Seconds(180));
  EXPECT_EQ(crash.Describe().pending_count(), 0);
  EXPECT_EQ(batch.Count(array, "RUNNING"), 4);
  EXPECT_EQ(batch.Count(array, "SUCCEEDED"), 200);

  // The next launch comes when the pause of 64 seconds has ended.
  world.Advance(absl::Seconds(30));
  EXPECT_EQ(crash.Describe().pending_count(), 19);
  EXPECT_EQ(crash.Ready(), 1);
}

}  // namespace
}  // namespace berth
