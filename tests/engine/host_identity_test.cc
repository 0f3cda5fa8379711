// What the server does about agents whose state folder was lost or copied.

#include <string>
#include <vector>

#include "tests/engine/world/services.h"
#include "tests/engine/world/world.h"

namespace berth {
namespace {

using agent::v1::Dismissal;

struct HostIdentity : testing::Test {
  HostIdentity() {
    original.hello.set_seat("first boot");
    original.Connect();
    world.Settle();
  }

  // Another agent that says what the original says, but from `seat`.
  Host& Twin(const std::string& seat) {
    Host& twin = world.hosts().emplace_back(world, kS, 0);
    twin.hello = original.hello;
    twin.hello.set_seat(seat);
    return twin;
  }

  // An agent on the original's host that joins as another instance.
  Host& Successor() {
    Host& successor = Twin("first boot");
    successor.hello.set_instance_id(std::string(32, 'f'));
    return successor;
  }

  // Dials every two seconds, as an agent does, until it is welcomed or dismissed for good. Returns
  // the reason, which is unspecified for a welcome.
  Dismissal::Reason Dial(Host& host) {
    for (int attempt = 0; attempt < 30; ++attempt) {
      host.heard.clear();
      host.Connect();
      world.Settle();
      const Dismissal dismissal = host.heard.at(0).dismissal();
      if (dismissal.reason() != Dismissal::REASON_WRONG_SERVER) return dismissal.reason();
      if (!host.hello.seat().empty()) host.hello.set_contested_at(dismissal.contested_at());
      world.Advance(absl::Seconds(2));
    }
    return Dismissal::REASON_WRONG_SERVER;
  }

  // The original's agent goes, and a successor reports its tasks as leftovers.
  Host& LeaveOver() {
    std::vector<agent::v1::HeldTask> held = original.Inventory();
    for (agent::v1::HeldTask& task : held) task.set_leftover(true);
    original.PowerOff();
    Host& successor = Successor();
    successor.hello.set_has_leftovers(true);
    successor.answers_inventory_requests = false;
    Dial(successor);
    successor.SendInventory(held);
    world.Settle();
    return successor;
  }

  static bool IsToldToStop(const Host& host, const std::string& task) {
    for (const agent::v1::ServerMessage& message : host.heard) {
      for (const agent::v1::Assignment& assignment : message.assignments().tasks()) {
        if (assignment.task_id() == task && assignment.stop()) return true;
      }
    }
    return false;
  }

  static constexpr Dismissal::Reason kWelcomed = Dismissal::REASON_UNSPECIFIED;
  World world;
  Host& original = world.hosts().emplace_back(world, kS, 1);
};

TEST_F(HostIdentity, ACopyIsSentAwayAndTheOriginalIsUndisturbed) {
  const std::string task = world.Run(world.Define("web"))[0];
  const size_t heard = original.heard.size();
  Host& copy = Twin("another host");
  copy.hello.set_host_id("copy");
  EXPECT_EQ(Dial(copy), Dismissal::REASON_NOT_ITS_INSTANCE);
  EXPECT_THAT(copy.heard[0].dismissal().message(), HasSubstr("host host-1 is connected as"));
  EXPECT_EQ(copy.starts(), 0);
  EXPECT_THAT(original.heard, SizeIs(heard));
  EXPECT_EQ(world.Describe(original).ec2_instance_id(), "host-1");
  EXPECT_EQ(world.StatusOf(task), "RUNNING");
}

TEST_F(HostIdentity, ACopyThatIsFirstToReachANewServerDoesNotGetTheInstance) {
  const std::string task = world.Run(world.Define("web"))[0];
  world.Restart(absl::ZeroDuration(), /*hosts_return=*/false);
  Host& copy = Twin("another host");
  copy.Connect();
  world.Advance(absl::Seconds(2));
  EXPECT_EQ(Dial(original), kWelcomed);
  world.Advance(absl::Seconds(1));
  EXPECT_EQ(Dial(copy), Dismissal::REASON_NOT_ITS_INSTANCE);
  EXPECT_EQ(copy.starts(), 0);
  EXPECT_EQ(world.StatusOf(task), "RUNNING");
}

TEST_F(HostIdentity, AHostThatRebootedWithTheServerGetsInThreeSecondsAfterTheStart) {
  original.PowerOff();
  world.Restart();
  Host& rebooted = Twin("second boot");
  rebooted.Connect();
  world.Advance(absl::Seconds(3));
  EXPECT_TRUE(world.Describe(rebooted).agent_connected());
  world.Restart();
  EXPECT_TRUE(world.Describe(rebooted).agent_connected());
}

TEST_F(HostIdentity, ARestartedAgentGetsInAtOnce) {
  original.GoSilent();
  const absl::Time start = world.now();
  EXPECT_EQ(Dial(Twin("first boot")), kWelcomed);
  EXPECT_EQ(world.now(), start);
}

TEST_F(HostIdentity, ARebootedHostGetsInOnceItsOldConnectionHasTimedOut) {
  original.GoSilent();
  const absl::Time start = world.now();
  EXPECT_EQ(Dial(Twin("second boot")), kWelcomed);
  EXPECT_EQ(world.now() - start, absl::Seconds(16));
}

TEST_F(HostIdentity, ALateHelloFromBeforeTheRebootIsNoSignOfLife) {
  Host& rebooted = Twin("second boot");
  rebooted.hello.set_contested_at(absl::ToUnixMicros(world.now()));
  world.Advance(absl::Seconds(20));
  original.Connect();
  original.GoSilent();
  world.Settle();
  EXPECT_EQ(Dial(rebooted), kWelcomed);
}

TEST_F(HostIdentity, AnAgentOfTheLastReleaseCannotEvictANewerOne) {
  EXPECT_EQ(Dial(Twin("")), Dismissal::REASON_WRONG_SERVER);
  EXPECT_TRUE(original.connected());
}

TEST_F(HostIdentity, ATakeoverNeedsTheSameHostAndNoLivingAgent) {
  Host& wiped = Twin("first boot");
  wiped.hello.mutable_takeover();
  EXPECT_EQ(Dial(wiped), Dismissal::REASON_NOT_ITS_INSTANCE);

  original.PowerOff();
  wiped.hello.set_host_id("neighbour");
  EXPECT_EQ(Dial(wiped), Dismissal::REASON_NOT_ITS_INSTANCE);
  wiped.hello.set_host_id(original.name());
  EXPECT_EQ(Dial(wiped), kWelcomed);

  Host& stranger = Successor();
  stranger.hello.mutable_takeover();
  EXPECT_EQ(Dial(stranger), Dismissal::REASON_NOT_ITS_INSTANCE);
  EXPECT_THAT(world.state().instances(), SizeIs(1));
}

TEST_F(HostIdentity, AHostThatWasWipedOfItsContainersTooLeavesNoGhost) {
  const TestService web = TestService::Replicas(world, "web", 3);
  original.PowerOff();
  Host& successor = Successor();
  Dial(successor);
  world.Advance(absl::Seconds(2));
  EXPECT_THAT(world.state().instances(), SizeIs(1));
  EXPECT_EQ(successor.starts(), 3);
  EXPECT_EQ(web.Present(), 3);
}

TEST_F(HostIdentity, AnotherHostOfTheSameNameEndsNoInstance) {
  const std::string task = world.Run(world.Define("web"))[0];
  original.Disconnect();
  Host& namesake = Successor();
  namesake.hello.set_seat("another host");
  Dial(namesake);
  EXPECT_EQ(world.StatusOf(task), "RUNNING");
}

TEST_F(HostIdentity, ALeftoverIsStoppedWhenItsTaskIs) {
  const Ids tasks = world.Run(world.Define("train"), "count: 2");
  const Host& successor = LeaveOver();
  EXPECT_FALSE(IsToldToStop(successor, tasks[0]));
  world.Stop(tasks[0]);
  EXPECT_TRUE(IsToldToStop(successor, tasks[0]));
  EXPECT_FALSE(IsToldToStop(successor, tasks[1]));
}

TEST_F(HostIdentity, ALeftoverIsStoppedWhenItsServiceHasReplacedIt) {
  const std::string task = TestService::Replicas(world, "web", 1).Tasks().at(0);
  const Host& successor = LeaveOver();
  world.Advance(absl::Minutes(10));
  EXPECT_TRUE(IsToldToStop(successor, task));
}

TEST_F(HostIdentity, AForcedDeregistrationStopsOnlyTheLeftoversThatAreReplaced) {
  const std::string replica = TestService::Replicas(world, "web", 1).Tasks().at(0);
  const std::string standalone = world.Run(world.Define("train"))[0];
  const Host& successor = LeaveOver();
  world.Call<v1::DeregisterContainerInstanceResponse>("force: true, containerInstance: '" +
                                                      original.id() + "'");
  world.Settle();
  EXPECT_TRUE(IsToldToStop(successor, replica));
  EXPECT_FALSE(IsToldToStop(successor, standalone));
}

}  // namespace
}  // namespace berth
