// Machines that outlive their termination, and agents that lose their state.

#include "tests/engine/world/scaling.h"

namespace berth {
namespace {

struct MachineIdentity : testing::Test {
  // Another agent, with no state, on the first machine.
  Host& Reborn() {
    const Host& first = world.hosts().at(0);
    Host& host = world.hosts().emplace_back(world, kS, static_cast<int>(world.hosts().size()) + 1);
    host.hello.set_host_id(first.name());
    host.hello.set_join_token(first.hello.join_token());
    return host;
  }

  // A machine for no work comes up, and two agents on it are heard in one turn. The first is dead.
  Host& LaunchWithTwoAgents() {
    world.cloud.on_join = [this](Host& ghost) {
      world.After(absl::ZeroDuration(), [&ghost] { ghost.GoSilent(); });
      ghost.Connect();
      Reborn().Connect();
    };
    Provide(world, "pool");
    const std::string task = world.Run(world.Define("brief"))[0];
    world.Advance(absl::Seconds(5));
    world.Stop(task);
    world.Advance(absl::Seconds(56));
    world.cloud.on_join = nullptr;
    return world.hosts().at(1);
  }

  std::string StartOn(const Host& host) {
    const std::string definition = world.Define("long");
    return world
        .Call<v1::StartTaskResponse>(absl::StrCat("taskDefinition: '", definition,
                                                  "', containerInstances: ['", host.id(), "']"))
        .tasks(0)
        .task_arn();
  }

  // Its driver can neither terminate nor list the machine, until Berth has given that up.
  void WriteOffTheOnlyMachine() {
    Provide(world, "pool");
    world.Run(world.Define("brief", "memory: 64, " + Behaves("RUN=1")));
    for (int seconds = 0; seconds < 70 && !world.state().tasks().empty(); ++seconds)
      world.Advance(absl::Seconds(1));
    world.cloud.admit = [](const DriverCall& call) {
      return call.verb == DriverCall::kTerminate ? absl::UnavailableError("out of order")
                                                 : absl::OkStatus();
    };
    world.cloud.distort = [](std::vector<ListedMachine>& members) { members.clear(); };
    world.hosts().at(0).Disconnect();
    for (int minutes = 0; minutes < 30 && !world.state().machines().empty(); ++minutes)
      world.Advance(absl::Minutes(1));
    ASSERT_THAT(world.state().machines(), IsEmpty());
    ASSERT_EQ(world.cloud.size(), 1);
    world.cloud.admit = nullptr;
  }

  World world{Groups({ExecGroup("pool", absl::StrCat(kShapeS, ", idleSeconds: 10, max: 10"))})};
};

TEST_F(MachineIdentity, OneThatListingsWronglyOmitIsStillTerminatedAfterARestart) {
  WriteOffTheOnlyMachine();
  world.Restart();
  world.cloud.distort = nullptr;
  world.Advance(absl::Minutes(2));
  EXPECT_EQ(world.cloud.size(), 0);
}

TEST_F(MachineIdentity, OneThatWasGivenUpGetsNoWorkWhenItsAgentIsBackSinceItMayYetBeTerminated) {
  WriteOffTheOnlyMachine();
  const std::string task = world.Run(world.Define("long"), "launchType: EC2, wait: {}")[0];
  Reborn().Connect();
  world.Settle();
  EXPECT_EQ(world.StatusOf(task), "PROVISIONING");
  world.Advance(absl::Minutes(10));
  EXPECT_EQ(world.cloud.size(), 0);
}

TEST_F(MachineIdentity, AnAdoptedOneThatWasGivenUpIsKeptIfItComesBackAndGetsWork) {
  world.cloud.Boot({.group = "pool", .cluster = "default", .type = world.SpecOf("pool").types[0]},
                   "found");
  world.Advance(absl::Minutes(2));
  WriteOffTheOnlyMachine();
  Reborn().Connect();
  world.Settle();
  const std::string task = world.Run(world.Define("long"), "launchType: EC2")[0];
  world.cloud.distort = nullptr;
  world.Advance(absl::Minutes(30));
  EXPECT_EQ(world.StatusOf(task), "RUNNING");
  EXPECT_EQ(world.cloud.size(), 1);
  world.Stop(task);
  world.Advance(absl::Minutes(5));
  EXPECT_EQ(world.cloud.size(), 0);
}

TEST_F(MachineIdentity, OneIsNotTerminatedAsIdleWhileItsSecondInstanceHasWork) {
  const Host& second = LaunchWithTwoAgents();
  const std::string task = StartOn(second);
  world.Advance(absl::Minutes(10));
  EXPECT_EQ(world.StatusOf(task), "RUNNING");
  EXPECT_EQ(world.cloud.size(), 1);
  EXPECT_THAT(world.state().instances(), SizeIs(1));
}

TEST_F(MachineIdentity, TheSecondInstanceTakesOverWhenTheFirstHasGoneSilent) {
  const Host& second = LaunchWithTwoAgents();
  const std::string stranded = StartOn(world.hosts().at(0));
  StartOn(second);
  world.Advance(absl::Minutes(10));
  EXPECT_THAT(world.Describe(stranded).stopped_reason(), HasSubstr("as a new instance"));
  EXPECT_EQ(world.Describe(second).capacity_provider_name(), "pool");
}

}  // namespace
}  // namespace berth
