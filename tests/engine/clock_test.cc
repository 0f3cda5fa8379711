// What the engine does when the machine's wall clock is stepped.

#include "tests/engine/world/world.h"

namespace berth {
namespace {

constexpr absl::Duration kYear = absl::Hours(24 * 365);

absl::Duration OffsetOf(World& world) {
  world.Turn();
  return world.engine().call().transaction.clock_offset();
}

TEST(EngineClock, KeepsTimersRunningAfterAStepBackAndThenRejoinsTheWallClock) {
  World world;
  world.AddHost();
  Host& silent = world.AddHost();
  const std::string task = world.Run(world.Define("t"), "maxRunSeconds: 90")[0];
  Host& other = &world.HostOf(task) == &silent ? world.hosts()[0] : silent;
  other.GoSilent();
  world.StepClock(-absl::Hours(1));

  world.Advance(absl::Seconds(90));
  EXPECT_EQ(world.StatusOf(task), "RUNNING");
  world.Advance(absl::Seconds(11));
  EXPECT_EQ(world.StatusOf(task), "STOPPED");
  world.Advance(absl::Seconds(33));
  EXPECT_TRUE(world.Describe(other).has_lost_at());

  world.Advance(absl::Hours(10));
  EXPECT_EQ(OffsetOf(world), absl::ZeroDuration());
}

TEST(EngineClock, IgnoresAClockThatIsWrongByAYearForAMinute) {
  for (const absl::Duration error : {kYear, -kYear}) {
    World world;
    world.AddHost();
    const std::string task = world.Run(world.Define("t"), "maxRunSeconds: 600")[0];
    const std::string stopped = world.Run("t")[0];
    world.Stop(stopped);
    world.StepClock(error);
    world.Advance(absl::Minutes(1));
    world.StepClock(-error);
    world.Advance(absl::Seconds(1));
    EXPECT_EQ(world.StatusOf(task), "RUNNING");
    EXPECT_EQ(world.StatusOf(stopped), "STOPPED") << "it has left the history";
    world.Advance(absl::Seconds(10));
    EXPECT_EQ(OffsetOf(world), absl::ZeroDuration());
  }
}

TEST(EngineClock, FollowsAStepForwardOnceItHasLasted) {
  for (const absl::Duration step : {absl::Seconds(30), kYear}) {
    World world;
    world.StepClock(step);
    world.Advance(std::min(step, EngineClock::kLongestDoubt) - absl::Seconds(1));
    EXPECT_EQ(OffsetOf(world), -step);
    world.Advance(absl::Seconds(1));
    EXPECT_EQ(OffsetOf(world), absl::ZeroDuration());
  }
}

TEST(EngineClock, FollowsAStepForwardAtOnceWhileTheMachineHasJustBooted) {
  const absl::Time yesterday = absl::FromUnixSeconds(1'800'000'000);
  const absl::Time today = yesterday + absl::Hours(24);
  EngineClock clock({yesterday, absl::Seconds(20)});
  clock.Advance({today, absl::Seconds(25)});
  EXPECT_EQ(clock.now(), today);
  clock.Advance({today + kYear, absl::Seconds(25) + absl::Minutes(10)});
  EXPECT_EQ(clock.now(), today + absl::Minutes(10));
}

TEST(EngineClock, DoubtsASecondStepForwardAfresh) {
  World world;
  world.StepClock(absl::Minutes(2));
  world.Advance(absl::Seconds(119));
  world.StepClock(kYear);
  world.Advance(absl::Minutes(1));
  EXPECT_EQ(OffsetOf(world), -kYear - absl::Minutes(2));
}

TEST(EngineClock, DoesNotGoBackAcrossARestart) {
  World world;
  world.Advance(absl::Minutes(1));
  world.Define("t");
  const absl::Time defined_at = world.engine().now();
  world.StepClock(-absl::Hours(1));
  world.Restart(absl::Seconds(10));
  EXPECT_GT(world.engine().now(), defined_at);
}

TEST(EngineClock, LosesLittleTimeWhenAnIdleServerRestartsWhileAhead) {
  World world;
  world.StepClock(-absl::Hours(5));
  world.Advance(absl::Hours(1));
  const absl::Duration offset = OffsetOf(world);
  world.Restart();
  EXPECT_GE(OffsetOf(world), offset - absl::Minutes(1));
}

TEST(EngineClock, CanBeResetAfterAStartWithAClockThatWasFarAhead) {
  World world;
  world.StepClock(kYear);
  world.Restart();
  world.StepClock(-kYear);
  EXPECT_EQ(OffsetOf(world), kYear);
  world.settings().reset_clock = true;
  world.Restart();
  world.settings().reset_clock = false;
  world.Restart();
  EXPECT_EQ(OffsetOf(world), absl::ZeroDuration());
}

TEST(EngineClock, DoesNotDateAStartFromThePlacementWhileItIsAheadOfTheHosts) {
  World world;
  Host& host = world.AddHost();
  world.StepClock(-absl::Hours(1));
  const std::string task = world.Run(world.Define("t", "memory: 64, " + Behaves("START=1000")))[0];
  world.Advance(absl::Seconds(100));
  agent::v1::AgentMessage message;
  agent::v1::TaskStatus& status = *message.mutable_report()->add_tasks();
  status.set_task_id(task);
  status.set_phase(agent::v1::PHASE_RUNNING);
  status.set_started_at(absl::ToUnixMicros(world.now() - absl::Hours(1)));
  host.Send(message);
  world.Settle();
  EXPECT_EQ(world.state().FindTask(*TaskId::Parse(task))->started_at, world.engine().now());
}

TEST(EngineClock, TellsTheDoctorTheWallClocksTime) {
  World world;
  Host& host = world.AddHost();
  world.StepClock(-absl::Hours(1));
  const auto peer = std::make_shared<RecordingPeer>();
  auto probe = std::make_unique<agent::v1::AgentMessage>();
  *probe->mutable_probe() = host.hello;
  world.Deliver({FindStream("Connect"), StreamEvent::kMessage, peer, std::move(probe)});
  world.Settle();
  agent::v1::ServerMessage answer;
  ASSERT_TRUE(answer.ParseFromString(peer->received.at(0)));
  EXPECT_EQ(absl::FromUnixMicros(answer.probe_answer().now()), world.now() - absl::Hours(1));
}

}  // namespace
}  // namespace berth
