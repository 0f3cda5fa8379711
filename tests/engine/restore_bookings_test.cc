// What a restored server has booked, and counts as healthy, agrees with what its hosts really run.

#include <string>
#include <utility>
#include <vector>

#include "berth/v1/backup.pb.h"
#include "tests/engine/world/restore_world.h"
#include "tests/engine/world/services.h"

namespace berth::restore_test {
namespace {

TEST(RestoredBookings, ADaemonsCopyOnAHostThatHasNotReportedIsNotSpare) {
  RestoreWorld world;
  Host& present = world.AddHost();
  Host& absent = world.AddHost();
  TestService logs = TestService::Daemon(world, "logs", "memory: 64", "",
                                         "deploymentConfiguration: {minimumHealthyPercent: 50}");
  world.Advance(absl::Minutes(2));
  world.BackUp();
  logs.Deploy("memory: 65");
  world.Advance(absl::Minutes(5));
  const std::string copy = logs.TaskOn(present);
  world.RestoreAlone(/*manual_resume=*/true);
  world.Return(present);
  world.Call<v1::ResumeSchedulingResponse>();
  world.Advance(absl::Seconds(10));
  EXPECT_EQ(present.StopOrderedAt(copy), absl::InfiniteFuture());

  world.Return(absent);
  world.Advance(absl::Minutes(5));
  EXPECT_FALSE(present.Runs(copy));
  EXPECT_EQ(logs.Ready(), 2);
}

TEST(RestoredBookings, ATaskIsNotTakenForOneOfALaterDeploymentWithTheSameId) {
  RestoreWorld world;
  Host& host = world.AddHost();
  TestService web = TestService::Replicas(world, "web", 1);
  world.Advance(absl::Minutes(2));
  world.BackUp();
  const std::string lost = web.Deploy("memory: 100");
  world.Advance(absl::Minutes(5));
  const std::string task = web.TaskOn(host);
  world.PutBackByHand();
  ASSERT_EQ(web.Deploy("memory: 3000"), lost);
  world.Return(host);
  EXPECT_EQ(
      world.state().FindInstance(*InstanceId::Parse(host.id()))->usage.resources[Resource::kMemory],
      100);

  world.Advance(absl::Minutes(5));
  EXPECT_FALSE(host.Runs(task));
  EXPECT_EQ(host.DefinitionOf(web.TaskOn(host)).container_definitions(0).memory(), 3000);
}

TEST(RestoredBookings, AWaitingTaskThatAWipedHostRunsDoesNotWaitOnAnOldCopy) {
  RestoreWorld world;
  const std::string task = world.Run(world.Define("train"), BerthTags("wait=true"))[0];
  world.BackUp();
  Host& before = world.AddHost();
  std::vector<HeldTask> held = before.Inventory();
  held.at(0).set_leftover(true);
  before.PowerOff();
  world.PutBackByHand();

  Host& after = world.hosts().emplace_back(world, kS, 2);
  after.hello.set_has_leftovers(true);
  world.Dial(after);
  world.Tell(after, held);
  const Host& spare = world.AddHost();
  world.Advance(absl::Minutes(1));
  EXPECT_EQ(world.StatusOf(task), "STOPPED");
  EXPECT_THAT(world.Describe(task).stopped_reason(), HasSubstr("left alone"));
  EXPECT_THAT(world.Describe(after).unknown_tasks(), SizeIs(1));
  EXPECT_EQ(after.starts() + spare.starts(), 0);
}

TEST(RestoredBookings, AHostFromBeforeAnEarlierRestoreDoesNotPassForAMissingOne) {
  RestoreWorld world;
  Host& witness = world.AddHost();
  world.BackUp();
  witness.Disconnect();
  Host& straggler = world.AddHost(kG1);
  world.RestoreAlone();
  world.Return(witness);
  world.Advance(absl::Seconds(6));
  const std::string task =
      world.Run(world.Define("big", "memory: 9999"), BerthTags("wait=true"))[0];
  world.BackUp();
  Host& missing = world.AddHost(kG1);
  world.RestoreAlone();
  world.Return(witness);
  world.Return(straggler);
  world.Advance(absl::Minutes(1));
  EXPECT_EQ(straggler.starts(), 0);

  world.Return(missing);
  EXPECT_EQ(world.StatusOf(task), "RUNNING");
}

TEST(RestoredBookings, ATaskOfWhichItsHostHasNoTraceHoldsNothing) {
  RestoreWorld world;
  Host& host = world.AddHost();
  const std::string task =
      world.Run(world.Define("big", "memory: 3000, " + Behaves("STOP=600")))[0];
  world.BackUp();
  Host& wiped = world.Forgetful(host);
  world.RestoreAlone();
  world.Dial(wiped);
  std::vector<HeldTask> held(1);
  held[0].mutable_status()->set_task_id(task);
  held[0].mutable_status()->set_phase(agent::v1::PHASE_STOPPING);
  world.Tell(wiped, held);
  EXPECT_EQ(world.StatusOf(task), "STOPPED");
}

// The subnet has three addresses, and the first two stay in use.
class RestoredAddress : public testing::Test {
 protected:
  RestoredAddress() {
    world.Define("eni", "memory: 8", "networkMode: awsvpc");
    for (int task = 0; task < 2; ++task) world.Run("eni", InSubnets("net"));
    world.Call<v1::CreateServiceResponse>(
        "serviceName: web, taskDefinition: eni, desiredCount: 0, " + InSubnets("net"));
  }

  void Scale(int count) {
    world.Call<v1::UpdateServiceResponse>(absl::StrCat("service: web, desiredCount: ", count));
    world.Advance(absl::Minutes(1));
  }

  // Adds a host, which gets the service's one task because the first host has no ENI left.
  std::pair<Host&, std::string> RunOnNewHost() {
    Host& host = world.AddHost();
    Scale(1);
    return {host, host.Inventory().at(0).status().task_id()};
  }

  RestoreWorld world{"subnets: [{id: net, zone: a, cidr: 10.0.0.0/29}]"};
  Host& first = world.AddHost();
};

TEST_F(RestoredAddress, StaysWithTheTaskThatAHostHasReported) {
  const auto [gone, stale] = RunOnNewHost();
  world.BackUp();
  Scale(0);
  gone.PowerOff();
  const auto [host, task] = RunOnNewHost();
  world.RestoreAlone(/*manual_resume=*/true);
  world.Return(first);
  world.Return(host);
  EXPECT_EQ(world.Describe(stale).desired_status(), "RUNNING");

  world.Call<v1::ResumeSchedulingResponse>();
  world.Advance(absl::Seconds(1));
  EXPECT_THAT(world.Describe(stale).stopped_reason(), HasSubstr("have its address, 10.0.0.6"));
  EXPECT_EQ(world.Describe(task).desired_status(), "RUNNING");
}

}  // namespace
}  // namespace berth::restore_test
