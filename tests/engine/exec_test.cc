#include "protocol/exec_limits.h"
#include "server/auth/security_context.h"
#include "server/modules/exec/exec_relay.h"
#include "tests/engine/world/world.h"

namespace berth {
namespace {

class ExecTest : public ::testing::Test {
 protected:
  using Client = std::shared_ptr<RecordingPeer>;

  struct Trail : AuditLog {
    void Record(AuditEntry entry) override {
      std::string& line = lines.emplace_back(entry.action);
      for (const auto& [name, value] : entry.subjects)
        absl::StrAppend(&line, " ", name, "=", value);
      if (!entry.outcome.ok()) absl::StrAppend(&line, ": ", entry.outcome.message());
    }
    std::vector<std::string> lines;
  };

  ExecTest() {
    world.engine().Get<SecurityContext>().audit = trail;
    task = world.Run(world.Define("web"), "enableExecuteCommand: true")[0];
  }

  void Send(const Client& client, const v1::ExecRequest& request) {
    world.Deliver({FindStream("Exec"), StreamEvent::kMessage, client,
                   std::make_unique<v1::ExecRequest>(request)});
    world.Settle();
  }

  void Signal(const Client& client, StreamEvent::Type type) {
    world.Deliver({FindStream("Exec"), type, client});
    world.Settle();
  }

  Client Open(const std::vector<std::string>& command = {}, const std::string& container = "") {
    v1::ExecRequest request;
    request.mutable_start()->set_task(task);
    request.mutable_start()->set_container(container);
    request.mutable_start()->mutable_command()->Assign(command.begin(), command.end());
    Client client = opened.emplace_back(std::make_shared<RecordingPeer>());
    Send(client, request);
    return client;
  }

  void Type(const Client& client, const std::string& data = "x") {
    v1::ExecRequest request;
    request.mutable_input()->set_data(data);
    Send(client, request);
  }

  // In the first session.
  void Respond(Host& from, const std::function<void(v1::ExecResponse&)>& fill) {
    agent::v1::AgentMessage message;
    message.mutable_exec()->set_session_id(1);
    fill(*message.mutable_exec()->mutable_response());
    from.Send(message);
    world.Settle();
  }

  const agent::v1::ExecOrder& LastOrder() const { return host.heard.back().exec(); }

  static std::string WhyClosed(const Client& client) {
    return client->closed ? std::string(client->closed->message()) : "open";
  }

  const std::shared_ptr<Trail> trail = std::make_shared<Trail>();
  std::vector<Client> opened;  // A wire keeps a peer until it has reported its end.
  World world;
  Host& host = world.AddHost();
  std::string task;
};

TEST_F(ExecTest, RelaysASessionAndAuditsItsStartAndEnd) {
  const Client client = Open({"sh", "-c", "echo 'a b'"});
  EXPECT_EQ(LastOrder().start().container(), "app");
  Type(client, "typed");
  EXPECT_EQ(LastOrder().input().data(), "typed");
  Signal(client, StreamEvent::kInputEnded);
  EXPECT_TRUE(LastOrder().end_input());
  Respond(host, [](auto& response) { response.set_exit_code(3); });

  EXPECT_THAT(client->received, SizeIs(1));
  EXPECT_EQ(client->closed, absl::OkStatus());
  const std::string what = " cluster=default task=" + task +
                           R"( container=app command=sh -c 'echo '\''a b'\''' session=1)";
  EXPECT_THAT(trail->lines, ElementsAre("Exec" + what, "ExecEnd" + what + " exitCode=3"));
}

TEST_F(ExecTest, LetsTheAgentGoOnOnlyAsTheClientTakesOutput) {
  const Client client = Open();
  for (uint32_t sent = 0; sent < kMaxExecMessagesAhead; ++sent) {
    Respond(host, [](auto& response) { response.set_data("y"); });
  }
  EXPECT_TRUE(LastOrder().has_start());
  Signal(client, StreamEvent::kDrained);
  EXPECT_EQ(LastOrder().responses_taken(), kMaxExecMessagesAhead);
  EXPECT_EQ(WhyClosed(client), "open");
}

TEST_F(ExecTest, EndsAClientThatSendsMoreThanWasTaken) {
  const Client client = Open();
  for (uint32_t sent = 0; sent < kMaxExecMessagesAhead; ++sent) Type(client);
  Respond(host, [](auto& response) { response.set_inputs_taken(1); });
  Type(client);
  EXPECT_EQ(WhyClosed(client), "open");
  Type(client);
  EXPECT_THAT(WhyClosed(client), HasSubstr("wait for inputsTaken"));
  EXPECT_TRUE(LastOrder().cancel());

  const Client greedy = Open();
  Type(greedy, std::string(kMaxExecDataBytes + 1, 'x'));
  EXPECT_THAT(WhyClosed(greedy), HasSubstr("input.data"));
}

TEST_F(ExecTest, TakesOutputOnlyFromTheTasksOwnHost) {
  const Client client = Open();
  Respond(world.AddHost(), [](auto& response) { response.set_exit_code(0); });
  EXPECT_THAT(client->received, IsEmpty());
  EXPECT_EQ(WhyClosed(client), "open");
}

TEST_F(ExecTest, EndsAndIsAuditedWhenTheClientTheAgentOrTheServerGoes) {
  Signal(Open(), StreamEvent::kClosed);
  EXPECT_TRUE(LastOrder().cancel());
  EXPECT_THAT(trail->lines.back(), HasSubstr("session=1 reason=the connection closed"));

  const Client client = Open();
  host.Disconnect();
  world.Settle();
  EXPECT_THAT(WhyClosed(client), HasSubstr("agent has disconnected"));
  EXPECT_THAT(trail->lines.back(), HasSubstr("session=2 reason=the task's agent"));
  EXPECT_THAT(WhyClosed(Open()), HasSubstr("host-1 is disconnected"));

  host.Connect();
  world.Settle();
  Open();
  world.Restart();
  EXPECT_THAT(trail->lines.back(), HasSubstr("session=3 reason=the server stopped"));
}

TEST_F(ExecTest, RefusesWhatCannotBeRun) {
  EXPECT_THAT(WhyClosed(Open({}, "db")), HasSubstr(R"(has no "db"; choose from app)"));
  EXPECT_THAT(WhyClosed(Open({std::string(5000, 'x')})), HasSubstr("the limit is 4,096"));
  EXPECT_THAT(WhyClosed(Open({std::string("a\0b", 3)})), HasSubstr("NUL"));
  EXPECT_THAT(WhyClosed(Open({""})), HasSubstr("name a program"));
  world.Stop(task);
  EXPECT_THAT(WhyClosed(Open()), HasSubstr("has stopped"));
  task =
      world.Run(world.Define("huge", "memory: 99999"), "wait: {}, enableExecuteCommand: true")[0];
  EXPECT_THAT(WhyClosed(Open()), HasSubstr("has not started"));
}

// Access is checked at a stream's first message only.
TEST_F(ExecTest, StartsOnlyWithAStreamsFirstMessage) {
  v1::ExecRequest start;
  start.mutable_start()->set_task(task);
  const Client late = std::make_shared<RecordingPeer>();
  Type(late);
  const Client refused = Open({}, "db");
  for (const Client& client : {late, refused}) Send(client, start);
  EXPECT_THAT(WhyClosed(late), HasSubstr("first message"));
  EXPECT_FALSE(host.heard.back().has_exec());
}

TEST_F(ExecTest, HasABoundOnSessions) {
  std::vector<Client> clients;
  while (clients.size() < exec::ExecRelay::kMaxSessions) clients.push_back(Open());
  const Client refused = Open();
  EXPECT_THAT(WhyClosed(refused), HasSubstr("already 128 exec sessions"));
  Signal(clients[0], StreamEvent::kClosed);
  EXPECT_EQ(WhyClosed(Open()), "open");
}

TEST(EnableExecuteCommand, IsGivenBackAndSurvivesOtherUpdates) {
  World world;
  world.AddHost();
  const std::string web = world.Define("web");
  EXPECT_TRUE(
      world.Describe(world.Run(web, "enableExecuteCommand: true")[0]).enable_execute_command());
  world.Call<v1::CreateServiceResponse>(
      "serviceName: web, desiredCount: 1, taskDefinition: web, enableExecuteCommand: true");
  EXPECT_TRUE(world.Describe(world.List("serviceName: web")[0]).enable_execute_command());
  const auto after = [&](const std::string& update) {
    return world.Call<v1::UpdateServiceResponse>("service: web, " + update)
        .service()
        .enable_execute_command();
  };
  EXPECT_TRUE(after("desiredCount: 2"));
  EXPECT_FALSE(after("enableExecuteCommand: false"));
}

TEST_F(ExecTest, IsRefusedWhereEnableExecuteCommandIsFalse) {
  task = world.Run("web")[0];
  EXPECT_THAT(WhyClosed(Open()), HasSubstr("enableExecuteCommand is false"));
}

TEST_F(ExecTest, FollowsAServicesPresentSetting) {
  ASSERT_EQ(world.Try("CreateService", "serviceName: api, taskDefinition: web, desiredCount: 1"),
            absl::OkStatus());
  world.Advance(absl::Seconds(5));
  task = world.List("serviceName: api").at(0);
  EXPECT_THAT(WhyClosed(Open()), HasSubstr("`berth service set-exec api on`"));
  ASSERT_EQ(world.Try("UpdateService", "service: api, enableExecuteCommand: true"),
            absl::OkStatus());
  EXPECT_EQ(WhyClosed(Open()), "open");
}

TEST_F(ExecTest, IsRefusedInAClusterThatAsksForSessionsToBeRecorded) {
  ASSERT_EQ(
      world.Try(
          "UpdateCluster",
          "cluster: default, configuration: {executeCommandConfiguration: {logging: OVERRIDE}}"),
      absl::OkStatus());
  EXPECT_THAT(WhyClosed(Open()), HasSubstr("asks that sessions be recorded"));
}

}  // namespace
}  // namespace berth
