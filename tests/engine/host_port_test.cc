// What a task still holds on its instance: a port that the engine chose, and its place in the
// counts.

#include <string>
#include <vector>

#include "tests/engine/world/services.h"

namespace berth {
namespace {

constexpr char kDynamicPort[] = "memory: 64, portMappings: [{containerPort: 80}]";

// Returns a container whose fixed host port is the one that the engine chose for the task.
std::string WithPortOf(World& world, const std::string& task) {
  return absl::StrCat("memory: 64, portMappings: [{containerPort: 80, hostPort: ",
                      world.Describe(task).containers(0).network_bindings(0).host_port(), "}]");
}

TEST(DynamicPort, IsBookedUntilItsTaskHasStopped) {
  World world;
  world.AddHost();
  const std::string dynamic = world.Run(world.Define("dynamic", kDynamicPort))[0];
  const std::string fixed = world.Define("fixed", WithPortOf(world, dynamic));
  EXPECT_EQ(world.Refused(fixed).reason(), "RESOURCE:PORTS");

  const std::string waiting = world.Run(fixed, "tags: [{key: 'berth:wait', value: 'true'}]")[0];
  world.Restart();
  EXPECT_EQ(world.StatusOf(waiting), "PROVISIONING");
  world.Stop(dynamic);
  EXPECT_EQ(world.StatusOf(waiting), "RUNNING");
}

TEST(DynamicPort, ThatIsNotReportedYetKeepsOutEveryPortThatItMayBe) {
  World world;
  world.AddHost();
  const auto fixed_at = [&](int port) {
    return world.Define(
        "fixed",
        absl::StrCat("memory: 64, portMappings: [{containerPort: 80, hostPort: ", port, "}]"));
  };
  world.Run(world.Define("dynamic", absl::StrCat(kDynamicPort, ", ", Behaves("START=5"))));
  const v1::Failure refusal = world.Refused(fixed_at(32768));
  EXPECT_EQ(refusal.reason(), "RESOURCE:PORTS");
  EXPECT_THAT(refusal.detail(), HasSubstr("a task that is starting may be given a port"));
  EXPECT_EQ(world.StatusOf(world.Run(fixed_at(32767)).at(0)), "RUNNING");

  const std::string waiting = world.Run(fixed_at(40000), "wait: {}").at(0);
  EXPECT_EQ(world.Explain(waiting).verdict(), "FULL");
  EXPECT_THAT(world.Explain(waiting).remedy(), HasSubstr("Wait until the tasks on"));
  world.Advance(absl::Seconds(5));
  EXPECT_EQ(world.StatusOf(waiting), "RUNNING");
}

TEST(DynamicPort, OfLaterTasksDoesNotKeepAFixedPortWaitingForEver) {
  World world;
  world.AddHost();
  const std::string dynamic =
      world.Define("dynamic", absl::StrCat(kDynamicPort, ", ", Behaves("START=5")));
  world.Run(dynamic);
  const TestService web = TestService::Replicas(
      world, "web", 1, "memory: 64, portMappings: [{containerPort: 80, hostPort: 40000}]");
  std::vector<std::string> later;
  for (int count = 0; count < 10; ++count) {
    world.Advance(absl::Seconds(3));
    later.push_back(world.Run(dynamic, "wait: {}").at(0));
  }
  EXPECT_EQ(world.StatusOf(web.Tasks().at(0)), "RUNNING");
  EXPECT_EQ(world.StatusOf(later.front()), "RUNNING");
}

TEST(DynamicPort, OfAReplicaIsGivenUpForADaemon) {
  World world;
  const Host& host = world.AddHost();
  const TestService web = TestService::Replicas(world, "web", 1, kDynamicPort);
  const TestService logs = TestService::Daemon(world, "logs", WithPortOf(world, web.Tasks().at(0)));
  EXPECT_EQ(logs.TaskOn(host), "");
  world.Advance(absl::Minutes(2));
  EXPECT_EQ(logs.Ready(), 1);
  EXPECT_EQ(web.Ready(), 1);
}

TEST(InstanceCounts, IncludeATaskUntilItHasStopped) {
  World world;
  Host& host = world.AddHost();
  host.environment["STOP"] = "20";
  const std::string task = world.Run(world.Define("job"))[0];
  SetState(world, host, "DRAINING");
  world.Stop(task);
  ASSERT_EQ(world.StatusOf(task), "STOPPING");
  EXPECT_EQ(world.Describe(host).running_tasks_count(), 1);
  world.Advance(absl::Seconds(20));
  EXPECT_EQ(world.Describe(host).running_tasks_count(), 0);
}

}  // namespace
}  // namespace berth
