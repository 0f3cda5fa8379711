#include "tests/engine/world/world.h"

namespace berth {
namespace {

using agent::v1::Dismissal;

Dismissal Reconnect(World& world, Host& host) {
  host.Disconnect();
  host.Connect();
  world.Settle();
  return host.heard.back().dismissal();
}

void ReportPhase(World& world, Host& host, const std::string& task, agent::v1::Phase phase,
                 uint64_t generation = 0) {
  agent::v1::AgentMessage message;
  message.set_generation(generation);
  agent::v1::TaskStatus& status = *message.mutable_report()->add_tasks();
  status.set_task_id(task);
  status.set_phase(phase);
  host.Send(message);
  world.Settle();
}

TEST(AgentLink, SendsAFullSetAndThenDeltasThatNameTheirBase) {
  World world;
  Host& host = world.AddHost();
  world.Stop(world.Run(world.Define("web"), "count: 3")[0]);
  std::vector<agent::v1::Assignments> sets;
  for (const auto& message : host.heard) {
    if (message.has_assignments()) sets.push_back(message.assignments());
  }
  ASSERT_THAT(sets, SizeIs(3));
  EXPECT_TRUE(sets[0].full());
  EXPECT_EQ(sets[1].base_version(), sets[0].version());
  EXPECT_EQ(sets[1].tasks_size(), 3);
  EXPECT_EQ(sets[1].definitions_size(), 1);
  EXPECT_EQ(sets[2].base_version(), sets[1].version());
  EXPECT_TRUE(sets[2].tasks(0).stop());

  agent::v1::AgentMessage resync;
  resync.mutable_resync();
  host.Send(resync);
  world.Settle();
  EXPECT_TRUE(host.heard.back().assignments().full());
  EXPECT_EQ(host.heard.back().assignments().tasks_size(), 2);
  EXPECT_TRUE(host.heard.back().assignments().tasks(0).started());
}

TEST(AgentLink, IgnoresReportsThatAreOldOrFromAnotherHostOrConnection) {
  World world;
  Host& host = world.AddHost();
  const std::string task = world.Run(world.Define("web"))[0];
  const int64_t version = world.Describe(task).version();

  ReportPhase(world, host, task, agent::v1::PHASE_PENDING);
  ReportPhase(world, world.AddHost(), task, agent::v1::PHASE_STOPPED);
  ReportPhase(world, host, task, agent::v1::PHASE_STOPPED, /*generation=*/99);
  Reconnect(world, host);
  EXPECT_EQ(world.StatusOf(task), "RUNNING");
  EXPECT_EQ(world.Describe(task).version(), version);
}

TEST(AgentLink, KeepsNoContainerIdOrDigestThatIsTooLongToBeOne) {
  World world;
  Host& host = world.AddHost();
  const std::string task = world.Run(world.Define("web"))[0];
  const auto report = [&](const std::string& text) {
    agent::v1::AgentMessage message;
    agent::v1::TaskStatus& status = *message.mutable_report()->add_tasks();
    status.set_task_id(task);
    status.set_phase(agent::v1::PHASE_RUNNING);
    status.add_containers()->set_runtime_id(text);
    status.mutable_containers(0)->set_image_digest(text);
    host.Send(message);
    world.Settle();
    const v1::Container kept = world.Describe(task).containers(0);
    return kept.runtime_id() + kept.image_digest();
  };
  EXPECT_EQ(report("abc"), "abcabc");
  EXPECT_EQ(report(std::string(100'000, 'x')), "");
}

TEST(AgentLink, ReportsAnExitThatHappenedWhileTheServerWasDown) {
  World world;
  world.AddHost();
  const std::string task =
      world.Run(world.Define("job", "memory: 64, " + Behaves("RUN=60 EXIT=3")))[0];
  world.Restart(absl::Hours(1));
  EXPECT_EQ(world.Describe(task).containers(0).exit_code(), 3);
}

TEST(AgentLink, APartitionLeavesATaskUnreachableUntilItsHostReturns) {
  World world("agentLostSeconds: 60");
  Host& host = world.AddHost();
  const std::string task = world.Run(world.Define("train"))[0];

  host.GoSilent();
  world.Advance(absl::Seconds(59));
  EXPECT_FALSE(world.Describe(host).agent_connected());
  EXPECT_FALSE(world.Describe(host).has_lost_at());
  EXPECT_EQ(world.Refused("train").reason(), "AGENT");

  world.Advance(absl::Hours(72));
  world.Restart(absl::ZeroDuration(), /*hosts_return=*/false);
  EXPECT_TRUE(world.Describe(host).has_lost_at());
  EXPECT_EQ(world.StatusOf(task), "RUNNING");
  EXPECT_EQ(world.Describe(task).connectivity(), "DISCONNECTED");
  EXPECT_EQ(world.Explain(task).verdict(), "UNREACHABLE");

  Reconnect(world, host);
  EXPECT_EQ(world.Describe(task).connectivity(), "CONNECTED");
  EXPECT_TRUE(host.Runs(task));
  EXPECT_EQ(host.starts(), 1);
}

TEST(AgentLink, ACallJustAfterARestartWaitsForAgentsToDialAgain) {
  World world;
  Host& host = world.AddHost();
  world.Define("web");
  world.Restart(absl::Seconds(1), /*hosts_return=*/false);
  const auto early = world.Submit("RunTask", "taskDefinition: web");
  world.Advance(absl::Seconds(2));
  EXPECT_FALSE(early->has_value());
  Reconnect(world, host);
  EXPECT_TRUE(early->has_value());
  EXPECT_EQ(host.starts(), 1);

  world.Restart(absl::Seconds(1), /*hosts_return=*/false);
  const auto hopeless = world.Submit("RunTask", "taskDefinition: web");
  world.Advance(AdmissionQueue::kReconnectGrace);
  EXPECT_THAT(hopeless->value().value()->DebugString(), HasSubstr("reason: \"AGENT\""));
}

TEST(AgentLink, DeregisteringNeedsForceWhileThereAreTasksAndIsRemembered) {
  World world;
  Host& host = world.AddHost();
  const std::string task = world.Run(world.Define("web"))[0];
  const std::string request = "containerInstance: '" + host.id() + "'";
  host.Disconnect();
  EXPECT_THAT(world.Try("DeregisterContainerInstance", request).message(), HasSubstr("1 task"));

  world.Call<v1::DeregisterContainerInstanceResponse>(request + ", force: true");
  world.Restart();
  EXPECT_EQ(world.StatusOf(task), "STOPPED");
  EXPECT_EQ(world.Describe(host).status(), "INACTIVE");
  EXPECT_EQ(Reconnect(world, host).reason(), Dismissal::REASON_DEREGISTERED);
}

TEST(AgentLink, RefusesAnAgentWhoseTasksAreFromAnotherStoreOrALaterEpoch) {
  World world;
  Host& host = world.AddHost();
  host.hello.set_store_id("another");
  EXPECT_EQ(Reconnect(world, host).reason(), Dismissal::REASON_WRONG_SERVER);
  host.hello.set_store_id(world.state().meta().store_id());
  host.hello.set_epoch(2);
  EXPECT_THAT(Reconnect(world, host).message(), HasSubstr("old copy"));
  host.hello.set_epoch(1);
  Reconnect(world, host);
  EXPECT_TRUE(world.Describe(host).agent_connected());
}

TEST(AgentLink, ARestoredStoreStopsNothingThatItHasNotHeardOf) {
  World world;
  Host& host = world.AddHost();
  world.Define("train");
  const MemoryStore yesterday = world.disk;
  const std::string task = world.Run("train")[0];
  world.disk = yesterday;
  host.answers_inventory_requests = false;
  world.Restart();
  world.Advance(absl::Hours(1));
  EXPECT_EQ(world.StatusOf(task), "");
  EXPECT_TRUE(host.Runs(task));

  // The host takes no work until its inventory has said what the task holds.
  EXPECT_THAT(world.Refused("train").detail(),
              HasSubstr("1 task that the server has no record of"));
  host.SendInventory(host.Inventory());
  world.Settle();
  EXPECT_THAT(world.Describe(host).unknown_tasks(), SizeIs(1));
  EXPECT_THAT(world.Run("train"), SizeIs(1));
  host.Exit(task, 0);
  world.Settle();
  EXPECT_THAT(world.Describe(host).unknown_tasks(), IsEmpty());
}

TEST(AgentLink, RefusesABadHelloWithTheReason) {
  World world;
  EXPECT_THAT(world.AddHost({.cluster = "nope"}).heard.back().dismissal().message(),
              HasSubstr("no cluster \"nope\""));
  EXPECT_THAT(world.AddHost({.attributes = {{"a b", "c"}}}).heard.back().dismissal().message(),
              HasSubstr("\"a b\""));
  EXPECT_EQ(world.AddHost({.cpu = -1}).heard.back().dismissal().reason(),
            Dismissal::REASON_INVALID);
  EXPECT_THAT(world.state().instances(), IsEmpty());
}

TEST(AgentLink, ASecondAgentWithTheSameIdSupersedesTheFirst) {
  World world;
  Host& first = world.AddHost();
  Host& clone = world.AddHost({.cluster = "nope"});
  clone.hello = first.hello;
  Reconnect(world, clone);
  EXPECT_EQ(first.heard.back().dismissal().reason(), Dismissal::REASON_SUPERSEDED);
  EXPECT_TRUE(world.Describe(clone).agent_connected());
}

}  // namespace
}  // namespace berth
