#include "tests/engine/world/services.h"

namespace berth {
namespace {

using absl::Seconds;

void GiveNotice(World& world, Host& host, int32_t seconds) {
  agent::v1::AgentMessage message;
  message.mutable_report()->set_interruption_seconds(seconds);
  host.Send(message);
  world.Settle();
}

// How long after the present the task is told to stop, as five minutes pass.
absl::Duration TimeToStopOrder(World& world, const Host& host, const std::string& task) {
  const absl::Time start = world.now();
  world.Advance(absl::Minutes(5));
  return host.StopOrderedAt(task) - start;
}

TEST(Interruption, LetsAJobRunForAsLongAsLeavesItAndTheDaemonsTimeToStop) {
  World world;
  Host& host = world.AddHost();
  TestService::Daemon(world, "logs", "memory: 64, stopTimeout: 10");
  const std::string job = world.Run(world.Define("job", "memory: 64, stopTimeout: 45"))[0];
  GiveNotice(world, host, 120);
  EXPECT_EQ(world.Describe(host).status(), "DRAINING");
  EXPECT_EQ(TimeToStopOrder(world, host, job), Seconds(120 - 45 - 10 - 5));
}

TEST(Interruption, StopsTasksAtOnceIfTheyNeedAllOfTheNotice) {
  World world;
  Host& host = world.AddHost();
  const std::string job = world.Run(world.Define("job", "memory: 64, stopTimeout: 120"))[0];
  GiveNotice(world, host, 120);
  EXPECT_EQ(TimeToStopOrder(world, host, job), Seconds(0));
}

TEST(Interruption, ARepeatCanHastenTheDeadlineButNotPostponeIt) {
  World world;
  Host& host = world.AddHost();
  const std::string job = world.Run(world.Define("job"))[0];
  GiveNotice(world, host, 200);
  GiveNotice(world, host, 100);
  world.Restart();
  GiveNotice(world, host, 200);
  EXPECT_EQ(TimeToStopOrder(world, host, job), Seconds(100 - 30 - 5));
}

TEST(Interruption, ForcesADrainThatWouldHaveBeenAbandoned) {
  World world;
  Host& host = world.AddHost();
  const std::string job = world.Run(world.Define("job"))[0];
  SetState(world, host, "DRAINING", "deadlineSeconds: 10, onDeadline: abort");
  GiveNotice(world, host, 120);
  EXPECT_EQ(TimeToStopOrder(world, host, job), Seconds(120 - 30 - 5));
}

TEST(Interruption, CutsShortADeregistrationDelayThatWouldOutlastTheHost) {
  World world;
  Host& host = world.AddHost();
  const std::string web =
      TestService::Replicas(
          world, "web", 1, "memory: 64, portMappings: [{containerPort: 80}]",
          "loadBalancers: [{targetGroupArn: front, containerName: app, containerPort: 80}], " +
              BerthTags("deregistration-seconds=300"))
          .TaskOn(host);
  world.AddHost();
  GiveNotice(world, host, 120);
  EXPECT_EQ(TimeToStopOrder(world, host, web), Seconds(120 - 30 - 5));
}

}  // namespace
}  // namespace berth
