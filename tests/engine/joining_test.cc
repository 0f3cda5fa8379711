// Who is admitted as an instance of a server that asks for credentials.

#include "absl/strings/str_format.h"
#include "base/crypto.h"
#include "berth/v1/join_token.pb.h"
#include "model/state_tables.h"
#include "protocol/agent_features.h"
#include "server/modules/joining/host_records.h"
#include "server/rpc/caller.h"
#include "tests/engine/world/identity_documents.h"
#include "tests/engine/world/restore_world.h"
#include "tests/engine/world/scaling.h"

namespace berth {
namespace {

class Joining : public testing::Test {
 protected:
  using Hello = agent::v1::Hello;

  static Hello NewHost(int number, const std::string& token, const std::string& name = "") {
    Hello hello;
    hello.set_cluster("default");
    hello.set_instance_id(absl::StrFormat("%032x", number));
    hello.add_features(std::string(kOverridesFeature));
    hello.set_host_id(name.empty() ? absl::StrCat("host-", number) : name);
    hello.set_host_key(absl::StrFormat("%032d", number));
    hello.set_cpu(2048);
    hello.set_memory_mib(4096);
    hello.set_join_token(token);
    AddIdentityDocument(hello.host_id(), hello);
    return hello;
  }

  std::string Token(const std::string& request = "") {
    return world.Call<v1::CreateJoinTokenResponse>(request).token();
  }

  void Send(const agent::v1::AgentMessage& message) {
    world.Deliver({FindStream("Connect"), StreamEvent::kMessage, peer,
                   std::make_unique<agent::v1::AgentMessage>(message),
                   std::make_shared<Caller>(caller)});
    world.Settle();
  }

  // Takes what the server has sent, as an agent would. Returns "welcome", or the refusal.
  std::string Listen(Hello& hello) {
    std::string outcome;
    for (const std::string& bytes : std::exchange(peer->received, {})) {
      last.ParseFromString(bytes);
      if (last.has_welcome()) outcome = "welcome";
      if (last.has_dismissal()) outcome = last.dismissal().message();
      if (last.has_credential()) hello.set_credential(last.credential());
    }
    return outcome;
  }

  std::string Dial(Hello& hello) {
    peer = std::make_shared<RecordingPeer>();
    agent::v1::AgentMessage message;
    *message.mutable_hello() = hello;
    Send(message);
    return Listen(hello);
  }
  std::string Dial(Hello&& hello) { return Dial(hello); }

  // One that has a credential, and no token any more.
  Hello Member(int number) {
    Hello hello = NewHost(number, Token());
    EXPECT_EQ(Dial(hello), "welcome");
    hello.clear_join_token();
    return hello;
  }

  void Deregister(const Hello& hello) {
    world.Call<v1::DeregisterContainerInstanceResponse>("force: true, containerInstance: '" +
                                                        hello.instance_id() + "'");
  }

  // Its machine never joins by itself.
  DriverCall Launch() {
    world.cloud.build = [](const DriverCall&, HostSpec&) { return false; };
    Provide(world, "pool");
    world.Run(world.Define("web"));
    world.Advance(absl::Seconds(5));
    return world.cloud.Calls(DriverCall::kLaunch).at(0);
  }

  restore_test::RestoreWorld world{"agentLostSeconds: 86400, " +
                                   Groups({ExecGroup("pool", absl::StrCat(kShapeS, ", max: 1")),
                                           "{name: asg, driver: aws, instanceType: m5.large, "
                                           "zones: [a], max: 4, aws: {identityCertificateFile: " +
                                               IdentityCertificateFile() + "}}"})};
  Caller caller;
  std::shared_ptr<RecordingPeer> peer;
  agent::v1::ServerMessage last;
};

TEST_F(Joining, ATokenIsGoodOnlyForItsClusterItsTimeAndItsUses) {
  world.Call<v1::CreateClusterResponse>("clusterName: other");
  EXPECT_THAT(Dial(NewHost(1, "")), HasSubstr("has not joined"));
  EXPECT_EQ(last.dismissal().reason(), agent::v1::Dismissal::REASON_INVALID);
  EXPECT_THAT(Dial(NewHost(1, Token("cluster: other"))), HasSubstr("is for cluster other"));
  std::string forged = Token();
  forged[25] = forged[25] == '0' ? '1' : '0';
  EXPECT_THAT(Dial(NewHost(1, forged)), HasSubstr("is not this server's"));
  const std::string brief = Token("lifetimeSeconds: 60");
  world.Advance(absl::Seconds(61));
  EXPECT_THAT(Dial(NewHost(1, brief)), HasSubstr("expired 1s ago"));
  const auto revoked = world.Call<v1::CreateJoinTokenResponse>();
  world.Call<v1::RevokeJoinTokenResponse>("id: '" + revoked.join_token().id() + "'");
  const std::string once = Token("maxUses: 1");
  world.Restart();
  EXPECT_THAT(Dial(NewHost(1, revoked.token())), HasSubstr("was revoked"));
  EXPECT_THAT(world.state().instances(), IsEmpty());

  EXPECT_EQ(Dial(NewHost(1, once)), "welcome");
  world.Restart();
  EXPECT_THAT(Dial(NewHost(2, once)), HasSubstr("has admitted the 1 host"));
  for (const auto& [key, value] : world.disk.rows()) {
    EXPECT_THAT(value, Not(HasSubstr(once.substr(20, 40))));
  }
}

TEST_F(Joining, ALostReplyIsHarmless) {
  const std::string token = Token("maxUses: 1");
  ASSERT_EQ(Dial(NewHost(1, token)), "welcome");
  world.Advance(absl::Hours(2));
  Hello again = NewHost(1, token);
  EXPECT_EQ(Dial(again), "welcome");
  EXPECT_THAT(again.credential(), Not(IsEmpty()));
  EXPECT_THAT(world.state().instances(), SizeIs(1));
}

TEST_F(Joining, NeitherATokenNorACredentialOpensAnothersInstance) {
  const Hello victim = Member(1);
  const std::shared_ptr<RecordingPeer> victims_link = peer;
  Hello thief = Member(2);
  thief.set_instance_id(victim.instance_id());
  thief.set_join_token(Token("adopts: true"));
  thief.set_credential(victim.credential());
  EXPECT_THAT(Dial(thief), HasSubstr("belongs to another host"));
  EXPECT_FALSE(victims_link->closed);

  Hello twin = Member(3);
  twin.set_instance_id(absl::StrFormat("%032x", 4));
  EXPECT_THAT(Dial(twin), HasSubstr("was not signed"));
  twin.clear_host_key();
  EXPECT_THAT(Dial(twin), HasSubstr("the host key is not 32 bytes long"));
}

TEST_F(Joining, AWipedHostGetsItsInstanceBackWithATokenAndItsRecoveryKey) {
  Hello before = Member(1);
  before.set_recovery_digest(Sha256("from a label"));
  ASSERT_EQ(Dial(before), "welcome");
  world.Restart();

  Hello wiped = NewHost(2, "", before.host_id());
  wiped.set_instance_id(before.instance_id());
  wiped.mutable_takeover()->set_recovery_key("from a label");
  EXPECT_THAT(Dial(wiped), HasSubstr("give the agent a BERTH_JOIN_TOKEN"));
  wiped.set_join_token(Token("adopts: true"));
  for (const char* key : {"", "another host's"}) {
    wiped.mutable_takeover()->set_recovery_key(key);
    EXPECT_THAT(Dial(wiped), HasSubstr("cannot show that it is on the host"));
    EXPECT_EQ(last.dismissal().reason(), agent::v1::Dismissal::REASON_NOT_ITS_INSTANCE);
  }
  wiped.mutable_takeover()->set_recovery_key("from a label");
  wiped.set_join_token(Token());
  EXPECT_EQ(Dial(wiped), "welcome");
  EXPECT_THAT(world.state().instances(), SizeIs(1));
  EXPECT_THAT(Dial(before), HasSubstr("belongs to another host"));
}

TEST_F(Joining, AHostThatWasWipedAfterABackupGetsIntoTheRestoredStore) {
  Hello before = Member(1);
  before.set_recovery_digest(Sha256("from a label"));
  ASSERT_EQ(Dial(before), "welcome");
  world.BackUp();
  world.Restart();
  Hello wiped = NewHost(2, Token(), before.host_id());
  wiped.set_instance_id(before.instance_id());
  wiped.mutable_takeover()->set_recovery_key("from a label");
  ASSERT_EQ(Dial(wiped), "welcome");
  wiped.clear_takeover();
  wiped.clear_join_token();

  world.RestoreAlone();
  Hello thief = NewHost(3, Token(), before.host_id());
  thief.set_instance_id(before.instance_id());
  EXPECT_THAT(Dial(thief), HasSubstr("belongs to another host"));
  EXPECT_EQ(Dial(wiped), "welcome");
  EXPECT_THAT(Dial(before), HasSubstr("belongs to another host"));
}

TEST_F(Joining, ContainersWithoutARecoveryKeyAreAdoptedOnlyWithATokenThatAdopts) {
  const Hello before = Member(1);
  agent::v1::AgentMessage message;
  message.set_generation(last.generation());
  agent::v1::TaskStatus& status = *message.mutable_report()->add_tasks();
  status.set_task_id(world.Run(world.Define("web"))[0]);
  status.set_phase(agent::v1::PHASE_RUNNING);
  status.add_containers()->set_runtime_id("c0ffee");
  Send(message);
  world.Restart();

  Hello wiped = NewHost(2, Token(), before.host_id());
  wiped.set_instance_id(before.instance_id());
  wiped.mutable_takeover()->add_runtime_ids("c0ffee");
  EXPECT_THAT(Dial(wiped), HasSubstr("berth token create --adopt"));
  wiped.set_join_token(Token("adopts: true"));
  EXPECT_EQ(Dial(wiped), "welcome");
}

TEST_F(Joining, ACopyWithoutATokenIsToldWhyItNeedsOne) {
  Hello copy = NewHost(2, "");
  copy.set_copied_from(Member(1).instance_id());
  EXPECT_THAT(Dial(copy),
              HasSubstr("so it has to join as a new host; give the agent a BERTH_JOIN"));
  copy.set_join_token(Token());
  EXPECT_EQ(Dial(copy), "welcome");
}

TEST_F(Joining, ACredentialIsRenewedForAsLongAsItsHostIsConnected) {
  world.settings().host_credential_lifetime = absl::Minutes(30);
  world.Restart();
  Hello host = Member(1);
  agent::v1::AgentMessage beat;
  beat.set_generation(last.generation());
  beat.mutable_heartbeat();
  for (int beats = 0; beats < 400; ++beats) {
    world.Advance(absl::Seconds(10));
    Send(beat);
  }
  Listen(host);
  world.Advance(absl::Minutes(28));
  const std::string held = host.credential();
  EXPECT_EQ(Dial(host), "welcome");
  EXPECT_NE(host.credential(), held);
}

TEST_F(Joining, AHostThatWasOffTooLongComesBackWithATokenAsTheSameInstance) {
  Hello host = Member(1);
  world.Advance(absl::Hours(24 * 32));
  EXPECT_THAT(Dial(host),
              HasSubstr("credential expired 2d ago; give the agent a BERTH_JOIN_TOKEN"));
  EXPECT_EQ(last.dismissal().reason(), agent::v1::Dismissal::REASON_WRONG_SERVER);
  host.set_join_token(Token());
  EXPECT_EQ(Dial(host), "welcome");
  EXPECT_THAT(world.state().instances(), SizeIs(1));
}

TEST_F(Joining, ADeregisteredInstanceStaysOutAfterTheArchiveHasForgottenIt) {
  Hello host = Member(1);
  Deregister(host);
  world.Advance(absl::Hours(24 * 29));
  std::erase_if(world.disk.rows(),
                [](const auto& row) { return row.first.front() == kFormerInstanceTable.index_id; });
  world.Restart();
  EXPECT_THAT(Dial(host), HasSubstr("was deregistered"));

  world.Advance(absl::Hours(24 * 2));
  Deregister(Member(2));
  EXPECT_EQ(std::ranges::count(world.disk.rows(), joining::kHostCredentialTable.id,
                               [](const auto& row) { return row.first.front(); }),
            1);
  EXPECT_THAT(Dial(host), HasSubstr("expired"));
}

TEST_F(Joining, AHostThatJoinedAfterABackupGetsIntoTheRestoredStore) {
  const MemoryStore backup = world.disk;
  Hello host = Member(1);
  world.disk = backup;
  world.Restart();
  ASSERT_THAT(world.state().instances(), IsEmpty());
  world.Call<v1::CreateClusterResponse>("clusterName: other");
  Hello moved = host;
  moved.set_cluster("other");
  EXPECT_THAT(Dial(moved), HasSubstr("has joined cluster default"));
  EXPECT_EQ(Dial(host), "welcome");
  Hello thief = NewHost(2, Token("adopts: true"));
  thief.set_instance_id(host.instance_id());
  EXPECT_THAT(Dial(thief), HasSubstr("belongs to another host"));
}

TEST_F(Joining, AnInstanceOfTheOpenServerNeedsATokenThatAdopts) {
  world.AddHost().PowerOff();
  EXPECT_THAT(Dial(NewHost(1, Token())), HasSubstr("--adopt"));
  EXPECT_EQ(Dial(NewHost(1, Token("adopts: true"))), "welcome");
  EXPECT_THAT(world.state().instances(), SizeIs(1));
}

TEST_F(Joining, AWipedMachineGetsItsInstanceBackWithItsOwnToken) {
  const DriverCall launch = Launch();
  Hello before = NewHost(1, launch.join_token, launch.machines.at(0));
  before.set_recovery_digest(Sha256("from a label"));
  ASSERT_EQ(Dial(before), "welcome");
  world.Restart();

  Hello wiped = NewHost(2, launch.join_token, launch.machines.at(0));
  wiped.set_instance_id(before.instance_id());
  wiped.mutable_takeover()->set_recovery_key("from a label");
  EXPECT_EQ(Dial(wiped), "welcome");
  ASSERT_THAT(world.state().instances(), SizeIs(1));
  EXPECT_EQ(world.state().instances().begin()->second->machine, launch.machines.at(0));
}

TEST_F(Joining, AMachineTakesItsOwnTokenOnly) {
  const DriverCall launch = Launch();
  const std::string& machine = launch.machines.at(0);
  EXPECT_THAT(Dial(NewHost(1, launch.join_token)), HasSubstr("lacks the join token"));
  EXPECT_THAT(Dial(NewHost(1, Token(), machine)), HasSubstr("lacks the join token"));
  Hello renamed = Member(2);
  renamed.set_host_id(machine);
  EXPECT_THAT(Dial(renamed), HasSubstr("is a machine of an instance group"));
  renamed.set_host_id("new-name");
  EXPECT_EQ(Dial(renamed), "welcome");
  caller = Caller::Unrestricted();
  EXPECT_THAT(Dial(NewHost(1, "", machine)), HasSubstr("lacks the join token"));
}

TEST_F(Joining, AMachinesTokenOutlastsARestartAndWorksOnce) {
  const DriverCall launch = Launch();
  world.Restart();
  Hello first = NewHost(1, launch.join_token, launch.machines.at(0));
  EXPECT_EQ(Dial(first), "welcome");
  world.Restart();
  const Hello second = NewHost(2, launch.join_token, launch.machines.at(0));
  EXPECT_THAT(Dial(Hello(second)), HasSubstr("another agent has joined"));
  Deregister(first);
  EXPECT_THAT(Dial(Hello(second)), HasSubstr("the join token"));
  EXPECT_THAT(world.state().instances(), IsEmpty());
}

TEST_F(Joining, AMachineThatWasLaunchedAfterABackupJoinsOnceItIsListed) {
  Provide(world, "pool");
  const MemoryStore backup = world.disk;
  world.cloud.build = [](const DriverCall&, HostSpec&) { return false; };
  world.Run(world.Define("web"));
  world.Advance(absl::Seconds(5));
  const DriverCall launch = world.cloud.Calls(DriverCall::kLaunch).at(0);
  world.disk = backup;
  world.Restart();
  world.Advance(absl::Seconds(5));
  ASSERT_THAT(world.state().machines(), IsEmpty());
  world.Call<v1::CreateClusterResponse>("clusterName: other");
  Hello elsewhere = NewHost(1, launch.join_token, launch.machines.at(0));
  elsewhere.set_cluster("other");
  EXPECT_THAT(Dial(elsewhere), HasSubstr("lacks the join token"));
  EXPECT_EQ(Dial(NewHost(1, launch.join_token, launch.machines.at(0))), "welcome");
  EXPECT_THAT(Dial(NewHost(2, launch.join_token, launch.machines.at(0))),
              HasSubstr("another agent"));
}

TEST_F(Joining, AHostCannotTakeTheNameOfAnotherClustersMachine) {
  world.cloud.build = [](const DriverCall&, HostSpec&) { return false; };
  Provide(world, "asg");
  world.Run(world.Define("web"));
  world.Advance(absl::Minutes(2));
  ASSERT_EQ(world.engine().state().machines().size(), 1U);
  const std::string booting = world.engine().state().machines().begin()->first;
  world.Call<v1::CreateClusterResponse>("clusterName: other");
  Hello outsider = NewHost(1, Token("cluster: other"));
  outsider.set_cluster("other");
  ASSERT_EQ(Dial(outsider), "welcome");
  outsider.set_host_id(booting);
  EXPECT_THAT(Dial(outsider), HasSubstr("a machine of another cluster"));
  EXPECT_EQ(Dial(NewHost(2, Token("group: asg"), booting)), "welcome");
}

TEST_F(Joining, AGroupsTokenAdmitsOnlyTheMemberWhoseSignedDocumentItComesWith) {
  world.cloud.build = [](const DriverCall&, HostSpec&) { return false; };
  Provide(world, "asg");
  world.cloud.Boot({.group = "asg"}, "i-new");
  world.Advance(absl::Hours(2));
  Hello thief = NewHost(1, Token("group: asg"), "i-new");
  const std::string real_document = thief.identity_document();
  AddIdentityDocument("i-thief", thief);
  EXPECT_THAT(Dial(thief), HasSubstr("is not that of \"i-new\""));
  thief.set_identity_document(real_document);
  EXPECT_THAT(Dial(thief), HasSubstr("does not match its signature"));
  thief.clear_identity_document();
  EXPECT_THAT(Dial(thief), HasSubstr("--identity-document"));
}

TEST_F(Joining, AGroupsTokenIsForItsPresentMembersOnceEach) {
  EXPECT_THAT(world.Try("CreateJoinToken", "group: pool").message(), HasSubstr("exec driver"));
  world.cloud.build = [](const DriverCall&, HostSpec&) { return false; };
  Provide(world, "asg");
  const std::string token = Token("group: asg");
  world.Advance(absl::Hours(2));
  world.cloud.Boot({.group = "asg"}, "i-new");
  EXPECT_THAT(Dial(NewHost(1, token, "i-new")), HasSubstr("does not list"));
  EXPECT_EQ(last.dismissal().reason(), agent::v1::Dismissal::REASON_WRONG_SERVER);
  world.Advance(absl::Seconds(2));
  EXPECT_EQ(Dial(NewHost(1, token, "i-new")), "welcome");
  EXPECT_THAT(Dial(NewHost(2, token, "i-new")), HasSubstr("another agent has joined"));
  EXPECT_THAT(Dial(NewHost(2, token, "i-stranger")), HasSubstr("does not list"));
}

}  // namespace
}  // namespace berth
