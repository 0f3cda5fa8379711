// The server's side of a link to an agent of another version. tests/agent has the other side.

#include "protocol/agent_features.h"
#include "tests/engine/world/batch.h"

namespace berth::version_skew_test {
namespace {

constexpr int kFutureField = 900;
constexpr int kFutureValue = 99;

void AddFutureField(google::protobuf::Message& message) {
  message.GetReflection()->MutableUnknownFields(&message)->AddLengthDelimited(kFutureField, "new");
}

TEST(OlderAgent, GetsNoTaskWithALogRouter) {
  World world;
  Host& host = world.AddHost();
  const std::string routed =
      world.Define("web", "memory: 512, firelensConfiguration: {type: fluentbit}");
  EXPECT_THAT(world.Refused(routed).detail(), testing::HasSubstr("does not enforce firelens"));

  host.Disconnect();
  host.hello.add_features(std::string(kFirelensFeature));
  host.Connect();
  world.Settle();
  EXPECT_EQ(world.Run(routed).size(), 1U);
}

TEST(NewerAgent, IsServedDespiteFieldsFeaturesAndMessagesThatTheServerLacks) {
  World world;
  Host& host = world.hosts().emplace_back(world, kS, 1);
  host.hello.add_features("teleportation");
  AddFutureField(host.hello);
  host.Connect();
  world.Settle();
  const std::string task = world.Run(world.Define("web")).at(0);

  agent::v1::AgentMessage strange;
  AddFutureField(strange);
  host.Send(strange);
  agent::v1::AgentMessage message;
  agent::v1::TaskStatus& status = *message.mutable_report()->add_tasks();
  status.set_task_id(task);
  status.set_phase(agent::v1::PHASE_STOPPED);
  status.add_containers()->set_exit_code(7);
  AddFutureField(status);
  AddFutureField(*status.mutable_containers(0));
  host.Send(message);
  world.Settle();
  EXPECT_TRUE(host.connected());
  EXPECT_EQ(world.Describe(task).containers(0).exit_code(), 7);
}

TEST(NewerAgent, EndsNoTaskWithAPhaseThatTheServerLacks) {
  World world;
  Host& host = world.AddHost();
  const std::string task = world.Run(world.Define("web", absl::StrCat("memory: 8, ", kChecked)))[0];
  agent::v1::AgentMessage message;
  agent::v1::TaskStatus& status = *message.mutable_report()->add_tasks();
  status.set_task_id(task);
  status.set_phase(static_cast<agent::v1::Phase>(kFutureValue));
  host.Send(message);
  world.Settle();
  EXPECT_EQ(world.StatusOf(task), "RUNNING");

  status.set_phase(agent::v1::PHASE_RUNNING);
  status.add_containers()->set_phase(static_cast<agent::v1::Phase>(kFutureValue));
  status.mutable_containers(0)->set_health(static_cast<agent::v1::Health>(kFutureValue));
  host.Send(message);
  world.Settle();
  EXPECT_EQ(world.Describe(task).health_status(), "UNKNOWN");

  status.set_phase(agent::v1::PHASE_STOPPED);
  status.set_stop_cause(static_cast<agent::v1::StopCause>(kFutureValue));
  status.set_stop_reason("It was teleported");
  host.Send(message);
  world.Settle();
  EXPECT_EQ(world.StatusOf(task), "STOPPED");
  EXPECT_EQ(world.Describe(task).stopped_reason(),
            "Host EC2 (instance host-1) stopped. It was teleported");
}

}  // namespace
}  // namespace berth::version_skew_test
