// What keeps work from starting is looked at again when it changes, and is never a stale reason.

#include <string>

#include "absl/strings/str_cat.h"
#include "tests/engine/world/batch.h"
#include "tests/engine/world/restore_world.h"
#include "tests/engine/world/scaling.h"
#include "tests/engine/world/services.h"

namespace berth {
namespace {

using absl::Minutes;
using restore_test::RestoreWorld;

constexpr char kThreeAddresses[] = "subnets: [{id: small, cidr: 10.80.0.0/29}]";

TEST(Convergence, FailedStartsNoLongerExcuseAHostOnceItLacksRoomForTheDaemon) {
  World world;
  Host& repaired = world.AddHost();
  world.AddHost();
  repaired.environment["FAIL"] = "1";
  const TestService probe = TestService::Daemon(world, "probe", "memory: 2048", "gate=false");
  world.Advance(Minutes(2));
  EXPECT_EQ(probe.Describe().desired_count(), 1);

  // The daemon that work waits for takes the room, while the other one backs off.
  TestService::Daemon(world, "logs", "memory: 3000");
  repaired.environment.clear();
  world.Advance(Minutes(10));
  ASSERT_THAT(probe.PerHost(), ElementsAre(0, 1));
  EXPECT_EQ(probe.Describe().desired_count(), 2);
  world.Restart();
  EXPECT_EQ(probe.Describe().desired_count(), 2);
}

TEST(Convergence, NoRoomIsReservedForATaskThatCannotFitBesideTheDaemons) {
  World world;
  world.AddHost();
  TestService::Daemon(world, "logs", "memory: 1024");
  const std::string large = world.Run(world.Define("large", "memory: 4000"), "wait: {}")[0];
  const std::string behind = world.Run(world.Define("small", "memory: 64"), "wait: {}")[0];
  EXPECT_EQ(world.StatusOf(behind), "RUNNING");
  world.Stop(behind);
  world.Call<v1::DeleteServiceResponse>("service: logs");
  EXPECT_EQ(world.StatusOf(large), "RUNNING");
}

TEST(Convergence, ReservedRoomIsGivenUpWhenANewDaemonLeavesTooLittle) {
  World world;
  world.AddHost();
  world.Run(world.Define("small", "memory: 512"));
  world.Run(world.Define("large", "memory: 4000"), "wait: {}");
  const std::string behind = world.Run("small", "wait: {}")[0];
  EXPECT_EQ(world.StatusOf(behind), "PROVISIONING");
  TestService::Daemon(world, "logs", "memory: 1024");
  EXPECT_EQ(world.StatusOf(behind), "RUNNING");
}

TEST(Convergence, RoomForAJobThatHasFailedToStartStaysReservedThroughARestart) {
  World world;
  Batches batch(world);
  world.AddHost();
  world.Run(world.Define("small", "memory: 512"));
  world.AddHost().environment["FAIL"] = "1";
  world.Call<v1::RegisterJobDefinitionResponse>(
      "jobDefinitionName: large, type: container, "
      "containerProperties: {image: busybox, vcpus: 1, memory: 4000}");
  const std::string job = batch.Submit("", "jobDefinition: large");
  world.Advance(absl::Seconds(10));
  ASSERT_EQ(batch.Describe(job).attempts_size(), 1);
  ASSERT_THAT(world.state().FindCluster("default")->record.reserved_room(), SizeIs(1));
  world.Restart(absl::ZeroDuration(), /*hosts_return=*/false);
  world.Advance(absl::Seconds(10));
  EXPECT_THAT(world.state().FindCluster("default")->record.reserved_room(), SizeIs(1));
}

TEST(Convergence, AMultiNodeJobGetsAHostOnTrialWhoseTrialTaskWasStopped) {
  World world;
  Batches batch(world);
  Host& suspect = world.AddHost({.cpu = 4096});
  world.AddHost({.cpu = 4096});
  suspect.environment["FAIL"] = "1";
  batch.Submit(Behaves("RUN=1"), ArrayOf(4));
  world.Advance(Minutes(1));
  suspect.environment = {{"START", "100"}};
  const Ids tasks = world.Run(world.Define("large", "memory: 4000"), "count: 2");
  ASSERT_EQ(&world.HostOf(tasks.at(1)), &suspect);
  world.Stop(tasks[0]);
  batch.DefineNodes(2, Behaves("RUN=500"));
  const std::string job = batch.Submit("", "jobDefinition: nodes");
  EXPECT_EQ(batch.StatusOf(job), "RUNNABLE");
  world.Stop(tasks[1]);
  EXPECT_EQ(batch.StatusOf(job), "RUNNING");
}

// Leaves every address of the subnet to tasks on the host that the store does not know.
Host& HostWhoseUnknownTasksTakeAllAddresses(RestoreWorld& world) {
  Host& host = world.AddHost({.enis = 3});
  world.Define("db", "memory: 64", "networkMode: awsvpc");
  world.BackUp();
  world.Run("db", "count: 3, launchType: EC2, " + InSubnets("small"));
  world.Restore();
  EXPECT_THAT(world.Describe(host).unknown_tasks(), SizeIs(3));
  return host;
}

TEST(Convergence, AMachineIsLaunchedOnceAnUnknownTaskHasFreedAnAddress) {
  RestoreWorld world(absl::StrCat(kThreeAddresses, ", ",
                                  Groups({ExecGroup("pool", absl::StrCat(kShapeS, ", max: 1"))})));
  Provide(world, "pool");
  Host& host = HostWhoseUnknownTasksTakeAllAddresses(world);
  const std::string task = world.Run("db", InSubnets("small"))[0];
  world.Advance(Minutes(2));
  EXPECT_EQ(world.cloud.launches(), 0);
  ASSERT_TRUE(world.StopUnknown(host, "all: true").ok());
  world.Advance(Minutes(2));
  EXPECT_EQ(world.StatusOf(task), "RUNNING");
}

TEST(Convergence, AWaitingTaskGetsAnAddressOfTheUnknownTasksOfADeregisteredHost) {
  RestoreWorld world(kThreeAddresses);
  Host& host = HostWhoseUnknownTasksTakeAllAddresses(world);
  world.AddHost({.enis = 1});
  const std::string task = world.Run("db", "wait: {}, " + InSubnets("small"))[0];
  EXPECT_EQ(world.StatusOf(task), "PROVISIONING");
  world.Call<v1::DeregisterContainerInstanceResponse>("force: true, containerInstance: '" +
                                                      host.id() + "'");
  EXPECT_EQ(world.StatusOf(task), "RUNNING");
}

}  // namespace
}  // namespace berth
