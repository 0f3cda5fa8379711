// What the server sends to agents: each definition once, in bounded pieces, and gathered under
// load.

#include "protocol/agent_features.h"
#include "tests/engine/world/world.h"

namespace berth::assignments_test {
namespace {

using absl::StrCat;

const HostSpec kHuge{.cpu = 1'000'000, .memory_mib = 1'000'000};

std::vector<agent::v1::Assignments> TakeAssignments(Host& host) {
  std::vector<agent::v1::Assignments> all;
  for (const agent::v1::ServerMessage& message : std::exchange(host.heard, {})) {
    if (message.has_assignments()) all.push_back(message.assignments());
  }
  return all;
}

std::string WithVariable(const std::string& value) {
  return StrCat("overrides: {containerOverrides: [{name: app, environment: [{name: A, value: '",
                value, "'}]}]}");
}

TEST(Assignments, NameADefinitionOnceForTasksWithOverridesOfTheirOwn) {
  World world;
  Host& host = world.AddHost(kHuge);
  world.Define("job");
  TakeAssignments(host);
  for (int task = 0; task < 10; ++task)
    world.Submit("RunTask", "taskDefinition: job, " + WithVariable(StrCat(task)));
  world.Settle();

  const auto sent = TakeAssignments(host);
  ASSERT_THAT(sent, SizeIs(1));
  EXPECT_EQ(sent[0].definitions_size(), 1);
  const std::string last = world.List().back();
  EXPECT_EQ(host.DefinitionOf(last).container_definitions(0).environment(0).value(), "9");
  EXPECT_EQ(world.Describe(last).overrides().container_overrides(0).environment(0).value(), "9");
  EXPECT_EQ(world.state().FindTask(*TaskId::Parse(last))->task_template->definition,
            world.state().FindDefinition("job", 1)->document);
}

TEST(Assignments, ComeInPiecesThatTheAgentAsksFor) {
  World world;
  Host& host = world.AddHost(kHuge);
  const Ids tasks =
      world.Run(world.Define("job"), "count: 200, " + WithVariable(std::string(30'000, 'x')));
  EXPECT_EQ(host.starts(), 200);

  host.asks_for_more = false;
  TakeAssignments(host);
  world.Restart();
  const auto first = TakeAssignments(host);
  ASSERT_THAT(first, SizeIs(1));
  EXPECT_TRUE(first[0].full() && first[0].more());

  world.Stop(tasks[0]);
  host.asks_for_more = true;
  agent::v1::AgentMessage more;
  more.mutable_more_assignments();
  host.Send(more);
  world.Settle();
  int assigned = first[0].tasks_size();
  const auto rest = TakeAssignments(host);
  for (const agent::v1::Assignments& piece : rest) {
    EXPECT_LT(piece.ByteSizeLong(), size_t{1} << 20);
    EXPECT_EQ(piece.more(), &piece != &rest.back());
    assigned += piece.tasks_size();
  }
  EXPECT_EQ(assigned, 201);
  EXPECT_EQ(world.StatusOf(tasks[0]), "STOPPED");
}

TEST(Assignments, OfABusyClusterAreGatheredAndThoseOfAQuietOneAreNot) {
  World world;
  world.settings().assignment_delay = absl::Milliseconds(100);
  world.Restart();
  world.Call<v1::CreateClusterResponse>("clusterName: quiet");
  Host& quiet = world.AddHost({.cluster = "quiet"});
  for (int host = 0; host < 50; ++host) world.AddHost();
  world.Advance(absl::Seconds(1));
  Host& last = world.hosts().back();
  TakeAssignments(last);

  world.Define("job");
  for (int round = 0; round < 2; ++round)
    world.Run("job", "count: 50, placementStrategy: [{type: spread, field: instanceId}]");
  world.Run("job", "cluster: quiet");
  EXPECT_EQ(quiet.starts(), 1);
  EXPECT_EQ(last.starts(), 0);
  world.Advance(absl::Milliseconds(100));
  EXPECT_EQ(last.starts(), 2);
  EXPECT_THAT(TakeAssignments(last), SizeIs(1));
}

TEST(OlderAgent, IsRefusedByNameAndKeepsItsTasksWhileItTries) {
  World world;
  Host& host = world.AddHost();
  const std::string task = world.Run(world.Define("web"))[0];
  host.Disconnect();
  host.hello.clear_features();
  for (int attempt = 0; attempt < 20; ++attempt) {
    host.Connect();
    world.Advance(absl::Seconds(30));
  }
  const agent::v1::Dismissal& dismissal = host.heard.back().dismissal();
  EXPECT_EQ(dismissal.reason(), agent::v1::Dismissal::REASON_WRONG_SERVER);
  EXPECT_THAT(dismissal.message(), HasSubstr("upgrade the agent"));
  EXPECT_EQ(world.Describe(task).connectivity(), "CONNECTED");

  host.hello.add_features(std::string(kOverridesFeature));
  host.Connect();
  world.Settle();
  EXPECT_TRUE(world.Describe(host).agent_connected());
  EXPECT_EQ(world.StatusOf(task), "RUNNING");
}

}  // namespace
}  // namespace berth::assignments_test
